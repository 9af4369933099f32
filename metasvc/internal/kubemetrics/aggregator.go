package kubemetrics

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/internal/net/kubeapi"
)

const aggregatorPath = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"

// aggregator is how the API server proves itself, and the headers in which it says whose request it passes on.
type aggregator struct {
	roots *x509.CertPool
	// names are the common names that its certificate may have; any, if there are none.
	names                                    []string
	userHeaders, groupHeaders, extraPrefixes []string
}

func readAggregator(ctx context.Context, api *kubeapi.Client) (*aggregator, error) {
	var config struct{ Data map[string]string }
	if err := api.Get(ctx, aggregatorPath, &config); err != nil {
		return nil, err
	}
	a := &aggregator{roots: x509.NewCertPool()}
	if !a.roots.AppendCertsFromPEM([]byte(config.Data["requestheader-client-ca-file"])) {
		return nil, errors.New("the API server's aggregation layer is off: it has no --requestheader-client-ca-file")
	}
	for key, list := range map[string]*[]string{
		"requestheader-allowed-names": &a.names, "requestheader-username-headers": &a.userHeaders,
		"requestheader-group-headers": &a.groupHeaders, "requestheader-extra-headers-prefix": &a.extraPrefixes,
	} {
		if text := config.Data[key]; text != "" {
			if err := json.Unmarshal([]byte(text), list); err != nil {
				return nil, fmt.Errorf("read the API server's %s: %w", key, err)
			}
		}
	}
	return a, nil
}

// user is who asked the API server.
type user struct {
	name   string
	groups []string
	extra  map[string][]string
}

// authenticate believes the headers only of a caller that has the aggregator's certificate. a is nil until it is read.
func (a *aggregator) authenticate(r *http.Request) (user, error) {
	if a == nil {
		return user{}, refusal(http.StatusServiceUnavailable, "metad has not yet read the API server's authority")
	}
	u := user{extra: map[string][]string{}}
	for _, header := range a.userHeaders {
		if u.name = r.Header.Get(header); u.name != "" {
			break
		}
	}
	if u.name == "" || !a.owns(r.TLS.PeerCertificates) {
		return user{}, refusal(http.StatusUnauthorized, "only the Kubernetes API server may call this port")
	}
	for _, header := range a.groupHeaders {
		u.groups = append(u.groups, r.Header.Values(header)...)
	}
	for header, values := range r.Header {
		for _, prefix := range a.extraPrefixes {
			if key, ok := strings.CutPrefix(strings.ToLower(header), strings.ToLower(prefix)); ok {
				if plain, err := url.PathUnescape(key); err == nil {
					key = plain
				}
				u.extra[key] = append(u.extra[key], values...)
			}
		}
	}
	return u, nil
}

func (a *aggregator) owns(chain []*x509.Certificate) bool {
	if len(chain) == 0 {
		return false
	}
	opts := x509.VerifyOptions{Roots: a.roots, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for _, c := range chain[1:] {
		opts.Intermediates.AddCert(c)
	}
	_, err := chain[0].Verify(opts)
	return err == nil && (len(a.names) == 0 || slices.Contains(a.names, chain[0].Subject.CommonName))
}

// authorize asks the API server whether the user may read a metric.
func (u user) authorize(ctx context.Context, api *kubeapi.Client, namespace, metric string) error {
	var review struct{ Status struct{ Allowed bool } }
	err := api.Do(ctx, http.MethodPost, "/apis/authorization.k8s.io/v1/subjectaccessreviews", kubeapi.Object{
		"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
		"spec": kubeapi.Object{
			"user": u.name, "groups": u.groups, "extra": u.extra,
			"resourceAttributes": kubeapi.Object{"verb": "list", "group": apiGroup, "version": apiVersion, "namespace": namespace, "resource": metric},
		},
	}, &review)
	if err != nil {
		return fmt.Errorf("check the caller's rights: %w", err)
	}
	if !review.Status.Allowed {
		return refusal(http.StatusForbidden, "%q may not list %q in the namespace %q", u.name, metric, namespace)
	}
	return nil
}
