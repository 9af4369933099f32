package k8s

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"testing"

	"github.com/tidehouse/tidehouse/internal/net/certs"
)

func (c *cluster) caBundle(t *testing.T) []byte {
	var registered struct {
		Spec struct {
			CABundle              []byte
			InsecureSkipTLSVerify bool
		}
	}
	check(t, c.api.Get(t.Context(), "/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.external.metrics.k8s.io", &registered))
	if registered.Spec.InsecureSkipTLSVerify {
		t.Error("the API server does not check metad's certificate")
	}
	return registered.Spec.CABundle
}

func metricsAnswerOnlyTheAPIServer(t *testing.T, c *cluster) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.caBundle(t))
	const autoscaler = "system:serviceaccount:kube-system:horizontal-pod-autoscaler"
	for name, call := range map[string]struct {
		files certs.Files
		user  string
		want  int
	}{
		"the API server, for the autoscaler": {c.proxy, autoscaler, http.StatusOK},
		"the API server, for another user":   {c.proxy, "guest", http.StatusForbidden},
		"no certificate":                     {certs.Files{}, autoscaler, http.StatusUnauthorized},
		"another authority's certificate":    {must(c.authority(t).Issue("proxy", "proxy"))(t), autoscaler, http.StatusUnauthorized},
	} {
		config := &tls.Config{RootCAs: roots, ServerName: "metad.tidehouse.svc"}
		if call.files.Cert != "" {
			config.Certificates = []tls.Certificate{must(tls.LoadX509KeyPair(call.files.Cert, call.files.Key))(t)}
		}
		req := must(http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+c.address("metad", 8443)+metricsPath+"tidehouse-kafka-lag", nil))(t)
		req.Header.Set("X-Remote-User", call.user)
		resp, err := (&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(req)
		check(t, err)
		resp.Body.Close()
		if resp.StatusCode != call.want {
			t.Errorf("%s: got %s, want %d", name, resp.Status, call.want)
		}
	}
}

// authorityIsReplaced also shows that several metads agree on one, and that applying the manifests keeps it.
func authorityIsReplaced(t *testing.T, c *cluster) {
	old := string(c.caBundle(t))
	c.apply(t)
	if string(c.caBundle(t)) != old {
		t.Error("applying the manifests has changed the caBundle")
	}
	c.kubectl(t, "patch", "secret", "metad-authority", `--patch={"data": null}`)
	await(t, "every metad to have a new certificate", func(ctx context.Context) error {
		bundle := c.caBundle(t)
		if string(bundle) == old {
			return errors.New("the caBundle is the same")
		}
		dialer := tls.Dialer{Config: &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "metad.tidehouse.svc"}}
		dialer.Config.RootCAs.AppendCertsFromPEM(bundle)
		for _, p := range c.backends(c.services.Get()["metad"].Spec.Selector) {
			conn, err := dialer.DialContext(ctx, "tcp", p.Status.PodIP+":8443")
			if err != nil {
				return err
			}
			conn.Close()
		}
		return nil
	})
	c.awaitMetrics(t, "default")
}
