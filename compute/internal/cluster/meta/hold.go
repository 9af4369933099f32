package meta

import (
	"context"
	"math"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Hold keeps versions from being collected, by way of the node's heartbeats. It begins with everything, and is narrowed
// once its work knows what it reads. Reading more than is held may fail with ErrGone, but never gives a part of a table.
//
// A heartbeat promises that the node needs only what its holds keep, and the version that it knows and later ones. A new
// hold starts at the version that it knows, so no heartbeat that is on its way can undercut it.
type Hold struct {
	client *Client

	// The rest is guarded by client.holdsMu.
	// since is the version that the node knew when the hold began, and base the lowest that its tickets can have.
	since, base uint64
	// from is the version from which it keeps everything, unless it is narrow.
	from   uint64
	narrow bool
	// It keeps these versions: of these tables if it is narrow, and otherwise of all.
	versions []uint64
	tables   []string
	// filled has the definitions under which its work writes parts.
	filled []*storev1.Table
	more   []*storev1.Kept
}

// Hold keeps every version that Current returns from now on, and the tickets based on them, until it is narrowed or released.
func (c *Client) Hold() *Hold {
	c.holdsMu.Lock()
	defer c.holdsMu.Unlock()
	known := c.head.Get().Version
	h := &Hold{client: c, since: known, base: known, from: known}
	c.holds[h] = struct{}{}
	return h
}

// Release ends the hold.
func (h *Hold) Release() { h.change(func() { delete(h.client.holds, h) }) }

func (h *Hold) change(edit func()) {
	h.client.holdsMu.Lock()
	defer h.client.holdsMu.Unlock()
	edit()
}

// Narrow lets go of all but the hold's tickets and these tables, at head and at the versions that Past returns.
// A further call adds to those.
func (h *Hold) Narrow(head *Head, tableIDs ...string) {
	h.change(func() {
		h.narrow, h.versions, h.tables = true, append(h.versions, head.Version), append(h.tables, tableIDs...)
	})
}

// Widen undoes Narrow: the hold keeps every version from the known one on, and no earlier one. It still keeps its tickets.
func (h *Hold) Widen() {
	h.change(func() {
		known := h.client.head.Get().Version
		h.since, h.from, h.narrow, h.versions, h.tables = known, known, false, nil, nil
	})
}

// NoTickets says that the hold's work commits nothing.
func (h *Hold) NoTickets() { h.change(func() { h.base = math.MaxUint64 }) }

// Fills says that the work writes parts under these definitions. Once an ALTER has rewritten one of the tables, even a narrow hold
// keeps everything from just before, since converting the parts may read any table as it then was.
func (h *Hold) Fills(defs []*storev1.Table) {
	h.change(func() { h.filled = append(h.filled, defs...) })
}

// KeepChanges keeps all that a table has had from one version that is held up to another.
func (h *Hold) KeepChanges(tableID string, first, last uint64) {
	h.change(func() {
		h.more = append(h.more, &storev1.Kept{TableId: tableID, First: first, Last: last, Seen: h.since})
	})
}

// KeepForCommit keeps a retained version of a table that an edit will name. Its packs may be repacked, since nothing reads them.
func (h *Hold) KeepForCommit(ctx context.Context, tableID string, version uint64) error {
	_, err := h.At(ctx, version)
	if err == nil {
		h.change(func() {
			h.more = append(h.more, &storev1.Kept{TableId: tableID, First: version, Last: version, Seen: math.MaxUint64})
		})
	}
	return err
}

// needs returns what the next heartbeat promises.
func (c *Client) needs() *clusterv1.Needs {
	c.holdsMu.Lock()
	defer c.holdsMu.Unlock()
	head := c.head.Get()
	needs := model.AllFrom(head.Version)
	type reading struct {
		table   string
		version uint64
	}
	seen := map[reading]uint64{}
	for h := range c.holds {
		if h.narrow && !slices.ContainsFunc(h.filled, head.rewritten) {
			h.from = head.Version
		}
		model.AddNeeds(needs, &clusterv1.Needs{AllFrom: h.from, TicketsFrom: h.base, Kept: h.more})
		tables := h.tables
		if !h.narrow {
			tables = []string{""}
		}
		for _, table := range tables {
			for _, version := range h.versions {
				if since, ok := seen[reading{table, version}]; !ok || h.since < since {
					seen[reading{table, version}] = h.since
				}
			}
		}
	}
	for r, since := range seen {
		needs.Kept = append(needs.Kept, &storev1.Kept{TableId: r.table, First: r.version, Last: r.version, Seen: since})
	}
	return needs
}

// rewritten reports whether parts that were written under a definition must be converted by now.
func (h *Head) rewritten(def *storev1.Table) bool {
	t := h.ByID(def.Id)
	return t != nil && t.Def.PartsFrom > def.SchemaVersion
}

// Gone returns those of these packs that the catalog does not name.
func (c *Client) Gone(ctx context.Context, packs []string) (gone []string, _ error) {
	const perCall = 20_000
	for some := range slices.Chunk(packs, perCall) {
		resp, err := call(ctx, c, clusterv1.MetaServiceClient.Gone, &clusterv1.GoneRequest{Packs: some})
		if err != nil {
			return nil, err
		}
		gone = append(gone, resp.Packs...)
	}
	return gone, nil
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
	h.change(func() { h.versions = append(h.versions, resp.Catalog.Version) })
	past := (&Head{}).apply(resp.Catalog)
	past.LastNames = resp.LastNames
	return past, c.notePlacement(resp.Catalog.ClusterId, nil)
}

// At returns the earlier version of this number, and holds it too. It fails as Past does.
func (h *Hold) At(ctx context.Context, version uint64) (*Head, error) {
	return h.Past(ctx, &clusterv1.PastRequest{Moment: &clusterv1.PastRequest_Version{Version: version}})
}
