package kubemetrics

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"maps"
	"net/http"
	"reflect"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/net/kubeapi"
)

func TestLoadIsTheMeanOfOneWindow(t *testing.T) {
	start := time.Unix(0, 0)
	var h history
	if _, known := h.mean(start); known {
		t.Error("the load is known without a sample")
	}
	h = h.add(sample{start, map[string]Load{"a": {100, 100}}})
	h = h.add(sample{start.Add(window - time.Second), map[string]Load{"a": {1, 10}, "gone": {9, 9}}})
	h = h.add(sample{start.Add(window), map[string]Load{"a": {2, 30}, "new": {5, 0}}})
	want := map[string]Load{"a": {1.5, 20}, "new": {5, 0}}
	if got, known := h.mean(start.Add(window + staleAfter)); !known || !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got, known := h.mean(start.Add(window + staleAfter + 1)); known {
		t.Errorf("stale samples give %v, want an unknown load", got)
	}
}

func TestOnlyTheAggregatorIsBelieved(t *testing.T) {
	made := func(c *tls.Certificate, err error) *tls.Certificate {
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
	now := time.Now()
	trusted, other := made(newAuthority(now)), made(newAuthority(now))
	issue := func(authority *tls.Certificate, name string, usage x509.ExtKeyUsage, left time.Duration) []*x509.Certificate {
		return []*x509.Certificate{made(sign(authority, &x509.Certificate{
			Subject: pkix.Name{CommonName: name}, NotBefore: now.Add(-time.Hour), NotAfter: now.Add(left), ExtKeyUsage: []x509.ExtKeyUsage{usage},
		})).Leaf}
	}
	a := &aggregator{
		roots: x509.NewCertPool(), names: []string{"proxy"},
		userHeaders: []string{"X-User"}, groupHeaders: []string{"X-Group"}, extraPrefixes: []string{"X-Extra-"},
	}
	a.roots.AddCert(trusted.Leaf)
	request := func(chain []*x509.Certificate) *http.Request {
		header := http.Header{"X-User": {"ann"}, "X-Group": {"a", "b"}, "X-Extra-Site%2fscope": {"read"}}
		return &http.Request{Header: header, TLS: &tls.ConnectionState{PeerCertificates: chain}}
	}
	const client = x509.ExtKeyUsageClientAuth
	good := request(issue(trusted, "proxy", client, time.Hour))
	want := user{"ann", []string{"a", "b"}, map[string][]string{"site/scope": {"read"}}}
	if got, err := a.authenticate(good); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v (%v), want %v", got, err, want)
	}
	for name, r := range map[string]*http.Request{
		"no certificate":         request(nil),
		"another authority":      request(issue(other, "proxy", client, time.Hour)),
		"another name":           request(issue(trusted, "kubelet", client, time.Hour)),
		"a server's certificate": request(issue(trusted, "proxy", x509.ExtKeyUsageServerAuth, time.Hour)),
		"an expired certificate": request(issue(trusted, "proxy", client, -time.Minute)),
		"no user":                {TLS: good.TLS},
	} {
		if _, err := a.authenticate(r); kubeapi.Code(err) != http.StatusUnauthorized {
			t.Errorf("%s: got %v, want 401", name, err)
		}
	}
	if _, err := (*aggregator)(nil).authenticate(good); kubeapi.Code(err) != http.StatusServiceUnavailable {
		t.Errorf("before the authority is read: got %v, want 503", err)
	}
}
