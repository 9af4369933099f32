package catalog

import (
	"maps"
	"slices"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Checkpoint returns the present state less its parts, which stand in each bucket's Manifest.
func (c *Catalog) Checkpoint() *storev1.Checkpoint {
	cp := &storev1.Checkpoint{
		Version:     c.head.Number,
		Databases:   slices.Collect(maps.Values(c.head.Databases)),
		TicketFloor: c.floor,
		Tickets:     slices.Collect(maps.Values(c.tickets)),
	}
	for _, t := range c.head.Tables {
		ct := &storev1.CheckpointTable{Table: t.Def, LastSequence: t.LastSequence}
		for _, b := range t.Buckets {
			ct.Manifests = append(ct.Manifests, b.Version)
		}
		cp.Tables = append(cp.Tables, ct)
	}
	return cp
}

// Manifest lists a bucket's parts.
func (t *Table) Manifest(bucket uint32) *storev1.Manifest {
	b := t.Buckets[bucket]
	return &storev1.Manifest{TableId: t.Def.Id, Bucket: bucket, Version: b.Version, Parts: b.Parts}
}

// Load rebuilds a catalog from a checkpoint and all the manifests that it names.
func Load(cp *storev1.Checkpoint, manifests []*storev1.Manifest) *Catalog {
	c := New()
	clear(c.head.Databases)
	c.head.Number, c.head.Listed, c.floor = cp.Version, cp.Version, cp.TicketFloor
	for _, db := range cp.Databases {
		c.head.Databases[db.Name] = db
	}
	for _, t := range cp.Tickets {
		c.tickets[t.Ticket.Nonce] = t
	}
	for _, ct := range cp.Tables {
		c.head.Tables[ct.Table.Id] = &Table{Def: ct.Table, LastSequence: ct.LastSequence, Buckets: make([]Bucket, ct.Table.Buckets)}
		c.names[nameOf(ct.Table)] = ct.Table.Id
	}
	for _, m := range manifests {
		b := &c.head.Tables[m.TableId].Buckets[m.Bucket]
		b.Version = m.Version
		for _, p := range m.Parts {
			b.add(p)
		}
	}
	return c
}
