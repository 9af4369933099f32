package meta

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/compute/internal/cherr"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// Hold keeps versions from being collected, by way of the node's heartbeats.
//
// A heartbeat promises that the node needs nothing below the lowest of its holds and the version that it
// knows. A new hold starts at the version that it knows, so no heartbeat that is on its way can undercut it.
type Hold struct {
	client  *Client
	version uint64 // guarded by client.holdsMu
}

// Hold keeps every version that Current returns from now on, until it is released.
func (c *Client) Hold() *Hold {
	c.holdsMu.Lock()
	defer c.holdsMu.Unlock()
	h := &Hold{client: c, version: c.head.Get().Version}
	c.holds[h] = struct{}{}
	return h
}

// Release ends the hold.
func (h *Hold) Release() {
	h.client.holdsMu.Lock()
	defer h.client.holdsMu.Unlock()
	delete(h.client.holds, h)
}

func (c *Client) oldestNeeded() uint64 {
	c.holdsMu.Lock()
	defer c.holdsMu.Unlock()
	oldest := c.head.Get().Version
	for h := range c.holds {
		oldest = min(oldest, h.version)
	}
	return oldest
}

// Past returns an earlier version, and holds it too. If it is not retained, the error's code is BadArguments.
func (h *Hold) Past(ctx context.Context, req *clusterv1.PastRequest) (*Head, error) {
	c := h.client
	resp, err := call(ctx, c, clusterv1.MetaServiceClient.Past, req)
	if status.Code(err) == codes.OutOfRange {
		return nil, cherr.New(cherr.BadArguments, "That version is not retained: %s", status.Convert(err).Message())
	}
	if err != nil {
		return nil, err
	}
	c.holdsMu.Lock()
	h.version = min(h.version, resp.Catalog.Version)
	c.holdsMu.Unlock()
	past := (&Head{}).apply(resp.Catalog)
	past.LastNames = resp.LastNames
	return past, c.learn(resp.Catalog.ClusterId, nil)
}

// At is Past for a version's number.
func (h *Hold) At(ctx context.Context, version uint64) (*Head, error) {
	return h.Past(ctx, &clusterv1.PastRequest{Moment: &clusterv1.PastRequest_Version{Version: version}})
}
