package kubemetrics

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/tidehouse/tidehouse/internal/net/kubeapi"
)

const (
	apiGroup     = "external.metrics.k8s.io"
	apiVersion   = "v1beta1"
	groupVersion = apiGroup + "/" + apiVersion
)

var metrics = map[string]func(Load) float64{
	"tidehouse-queries":   func(l Load) float64 { return l.Queries },
	"tidehouse-kafka-lag": func(l Load) float64 { return l.KafkaLag },
}

var groupSelector = regexp.MustCompile(`^group==?([\w.-]+)$`)

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "Ok.") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !s.Ready() {
			http.Error(w, "Not ready.", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "Ok.")
	})
	if s.Secret != "" {
		mux.Handle("GET /apis/"+groupVersion, s.endpoint(discover))
		mux.Handle("GET /apis/"+groupVersion+"/namespaces/{namespace}/{metric}", s.endpoint(s.measure))
	}
	return mux
}

func refusal(code int, format string, args ...any) error {
	return &kubeapi.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// endpoint answers only requests that come through the aggregator.
func (s *Server) endpoint(answer func(*http.Request, user) (kubeapi.Object, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var reply kubeapi.Object
		u, err := s.aggregator.Load().authenticate(r)
		if err == nil {
			reply, err = answer(r, u)
		}
		w.Header().Set("Content-Type", "application/json")
		if err != nil {
			e, ok := err.(*kubeapi.Error) //nolint:errorlint // One that is wrapped was a refusal of metad, not of the caller.
			if !ok {
				e = &kubeapi.Error{Code: http.StatusServiceUnavailable, Message: err.Error()}
			}
			w.WriteHeader(e.Code)
			reply = kubeapi.Object{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": e.Code, "message": e.Message}
		}
		_ = json.NewEncoder(w).Encode(reply)
	}
}

// discover is open to every user, as discovery is throughout Kubernetes.
func discover(*http.Request, user) (kubeapi.Object, error) {
	var resources []kubeapi.Object
	for _, name := range slices.Sorted(maps.Keys(metrics)) {
		resources = append(resources, kubeapi.Object{
			"name": name, "singularName": "", "namespaced": true, "kind": "ExternalMetricValueList", "verbs": []string{"get"},
		})
	}
	return kubeapi.Object{"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": groupVersion, "resources": resources}, nil
}

// measure has no value for a group without nodes, so an autoscaler with a misspelt group reports an error.
func (s *Server) measure(r *http.Request, u user) (kubeapi.Object, error) {
	namespace, metric, selector := r.PathValue("namespace"), r.PathValue("metric"), r.URL.Query().Get("labelSelector")
	if err := u.authorize(r.Context(), s.API, namespace, metric); err != nil {
		return nil, err
	}
	now := time.Now()
	loads, known := s.history.Get().mean(now)
	selected := groupSelector.FindStringSubmatch(selector)
	switch {
	case namespace != s.API.Namespace || metrics[metric] == nil:
		return nil, refusal(http.StatusNotFound, "Tidehouse has only the metrics %v, in the namespace %s", slices.Sorted(maps.Keys(metrics)), s.API.Namespace)
	case selector != "" && selected == nil:
		return nil, refusal(http.StatusBadRequest, "the selector must be group=NAME, not %q", selector)
	case !known:
		return nil, refusal(http.StatusServiceUnavailable, "the load is unknown: metad has no leader")
	}
	items := []kubeapi.Object{}
	for _, group := range slices.Sorted(maps.Keys(loads)) {
		if selected == nil || selected[1] == group {
			items = append(items, kubeapi.Object{
				"metricName": metric, "metricLabels": kubeapi.Object{"group": group}, "value": kubeapi.Quantity(metrics[metric](loads[group])),
				"timestamp": now.UTC().Format(time.RFC3339), "window": int(window.Seconds()),
			})
		}
	}
	return kubeapi.Object{"apiVersion": groupVersion, "kind": "ExternalMetricValueList", "metadata": kubeapi.Object{}, "items": items}, nil
}
