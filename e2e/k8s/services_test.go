package k8s

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"github.com/tidehouse/tidehouse/internal/net/kubeapi"
	"github.com/tidehouse/tidehouse/internal/net/relay"
	"github.com/tidehouse/tidehouse/internal/watched"
)

// endpointLag is how long Services go on as before after a Pod has changed. A Pod that stops listening sooner loses requests.
const endpointLag = 4 * time.Second

type sighting struct {
	at   time.Time
	pods []pod
}

func (s *standIn) followLate(ctx context.Context) error {
	for {
		select {
		case seen := <-s.delays:
			watched.Receive(ctx, time.After(time.Until(seen.at.Add(endpointLag))))
			s.routed.Set(seen.pods)
		case <-ctx.Done():
			return nil
		}
	}
}

func (s *standIn) syncServices(ctx context.Context) error {
	var list struct{ Items []service }
	if err := s.api.Get(ctx, s.api.Path("v1", "services"), &list); err != nil {
		return err
	}
	known := maps.Clone(s.services.Get())
	for _, svc := range list.Items {
		if _, ok := known[svc.Metadata.Name]; !ok {
			if err := s.open(ctx, svc); err != nil {
				return err
			}
			known[svc.Metadata.Name] = svc
		}
	}
	s.services.Set(known)
	return nil
}

// open listens on a Service's address. The API server calls that address too, but only if the Service has an
// EndpointSlice, in which a loopback address is not allowed: a name stands in for them, and nothing looks it up.
func (s *standIn) open(ctx context.Context, svc service) error {
	var ports []kubeapi.Object
	for _, port := range svc.Spec.Ports {
		ln, err := net.Listen("tcp", fmt.Sprint(svc.Spec.ClusterIP, ":", port.Port))
		if err != nil {
			return err
		}
		context.AfterFunc(ctx, func() { ln.Close() })
		s.workers.Go(func() {
			relay.Serve(ln, func(conn net.Conn) { s.forward(ctx, conn, svc.Spec.Selector, port.TargetPort) })
		})
		ports = append(ports, kubeapi.Object{"name": port.Name, "port": port.Port})
	}
	return s.api.Do(ctx, http.MethodPost, s.api.Path("discovery.k8s.io/v1", "endpointslices"), kubeapi.Object{
		"metadata":    kubeapi.Object{"name": svc.Metadata.Name, "labels": kubeapi.Object{"kubernetes.io/service-name": svc.Metadata.Name}},
		"addressType": "FQDN", "ports": ports,
		"endpoints": []kubeapi.Object{{"addresses": []string{"pods.localhost"}, "conditions": kubeapi.Object{"ready": true}}},
	}, nil)
}

// backends returns the Pods to which a Service sends connections.
func (s *standIn) backends(selector map[string]string) (pods []pod) {
	for _, p := range s.routed.Get() {
		if p.serving() && p.matches(selector) {
			pods = append(pods, p)
		}
	}
	return pods
}

// forward picks one Pod and, like kube-proxy, tries no other.
func (s *standIn) forward(ctx context.Context, client net.Conn, selector map[string]string, port json.RawMessage) {
	defer client.Close()
	pods := s.backends(selector)
	if len(pods) == 0 {
		return
	}
	p := pods[rand.IntN(len(pods))]
	server, err := net.Dial("tcp", net.JoinHostPort(p.Status.PodIP, p.Spec.Containers[0].port(port)))
	if err != nil {
		return
	}
	relay.Join(ctx, client, server)
}
