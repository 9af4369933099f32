package local

import (
	"context"
	"net/http"
	"time"

	"github.com/tidehouse/tidehouse/internal/watched"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

const probeEvery, probeTimeout = 250 * time.Millisecond, time.Second

// probe asks the nodes that metad finds ready for their /ping until ctx ends, as a load balancer would. A node that gives no
// answer is left to metad, which tells one that is slow from one that is gone.
func (r *routes) probe(ctx context.Context) {
	transport := &http.Transport{DialContext: r.http.TLS.DialContext}
	defer transport.CloseIdleConnections()
	client := &http.Client{Transport: transport, Timeout: probeTimeout}
	for watched.Receive(ctx, time.After(probeEvery)) {
		unready := map[string]bool{}
		for _, n := range r.status.Load().GetNodes() {
			if n.GetState() == adminv1.NodeState_NODE_STATE_READY && saysUnready(ctx, client, n.GetHttp()) {
				unready[n.GetHttp()] = true
			}
		}
		r.setUnready(unready)
	}
}

func saysUnready(ctx context.Context, client *http.Client, addr string) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodHead, "http://"+addr+"/ping", nil)
	if err != nil {
		return false
	}
	resp, err := client.Do(req)
	if err != nil {
		return false
	}
	resp.Body.Close()
	return resp.StatusCode == http.StatusServiceUnavailable
}
