package catalog

import (
	"maps"
	"slices"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Checkpoint returns the present state less its parts, which stand in each bucket's Manifest.
func (c *Catalog) Checkpoint() *storev1.Checkpoint {
	cp := &storev1.Checkpoint{
		Version: c.head.Number, Horizon: c.head.Horizon, Switches: c.head.Switches, Snapshots: c.head.Snapshots, Marks: c.head.marks,
		Databases:   slices.Collect(maps.Values(c.head.Databases)),
		Records:     slices.Collect(maps.Values(c.head.Records)),
		CursorSets:  slices.Collect(maps.Values(c.head.CursorSets)),
		Kept:        c.head.Kept,
		Retired:     slices.Collect(maps.Values(c.head.Retired)),
		TicketFloor: c.floor,
		Tickets:     slices.Collect(maps.Values(c.tickets)),
	}
	if c.head.Settled != c.head.Horizon {
		cp.Settled = new(c.head.Settled)
	}
	for id, t := range c.head.Tables {
		ct := &storev1.CheckpointTable{Id: id, Table: t.Def, Past: t.past, State: t.State, LastSequence: t.lastSequence, LastPart: t.lastPart, Tokens: t.tokens}
		ct.Contents = t.contents.list
		for _, b := range t.Buckets {
			ct.Manifests = append(ct.Manifests, b.Revision)
		}
		cp.Tables = append(cp.Tables, ct)
	}
	return cp
}

// Manifest lists a bucket's parts.
func (v *Version) Manifest(tableID string, bucket uint32) *storev1.Manifest {
	b := v.Tables[tableID].Buckets[bucket]
	return &storev1.Manifest{
		TableId: tableID, Bucket: bucket, Version: b.Revision, Changed: b.changed, Forgotten: b.forgotten, Moved: b.moved, Parts: b.Parts,
	}
}

// Load rebuilds a catalog from a checkpoint and all the manifests that it names.
func Load(cp *storev1.Checkpoint, manifests []*storev1.Manifest) *Catalog {
	c := New()
	h := &c.head
	clear(h.Databases)
	h.Number, h.Listed, h.Horizon, h.Snapshots, h.marks, c.floor = cp.Version, cp.Version, cp.Horizon, cp.Snapshots, cp.Marks, cp.TicketFloor
	if h.Collected, h.Settled, h.Kept = cp.Version, cp.Horizon, cp.Kept; cp.Settled != nil {
		h.Settled = cp.GetSettled()
	}
	for _, r := range cp.Retired {
		h.Retired[r.Pack] = r
	}
	if cp.Switches != nil {
		h.Switches = cp.Switches
	}
	for _, db := range cp.Databases {
		h.Databases[db.Name] = db
	}
	for _, r := range cp.Records {
		h.Records[r.Key] = r
	}
	for _, g := range cp.CursorSets {
		h.CursorSets[g.Key] = g
	}
	for _, t := range cp.Tickets {
		c.tickets[t.Ticket.Nonce] = t
	}
	for _, ct := range cp.Tables {
		h.Tables[ct.Id] = &Table{
			Def: ct.Table, State: ct.State, past: ct.Past, lastSequence: ct.LastSequence, lastPart: ct.LastPart, tokens: ct.Tokens,
			Buckets: make([]Bucket, len(ct.Manifests)), touched: cp.Version, contents: contentsOf(ct.Contents),
		}
		h.contentItems += h.Tables[ct.Id].contents.items
		if ct.Table != nil {
			c.names[nameOf(ct.Table)] = ct.Id
		}
	}
	for _, m := range manifests {
		b := Bucket{Parts: m.Parts, Revision: m.Version, changed: m.Changed, forgotten: m.Forgotten, moved: m.Moved}
		b.totals = b.totalsAt(m.Version)
		h.Tables[m.TableId].Buckets[m.Bucket] = b
	}
	h.bytes = h.weighAll()
	return c
}
