package catalog

import "github.com/tidehouse/tidehouse/internal/model"

// Census sums the present parts of all tables, apart from detached ones.
type Census struct {
	Parts, Bytes uint64
	// Crowding is the most parts in one partition and bucket.
	Crowding uint64
}

// Census looks only into those buckets that could raise Crowding.
func (v *Version) Census() (c Census) {
	for _, t := range v.Tables {
		for i := range t.Def.GetBuckets() {
			b := t.Buckets[i]
			if c.Parts, c.Bytes = c.Parts+b.parts, c.Bytes+b.bytes; b.parts > c.Crowding {
				c.Crowding = max(c.Crowding, model.Crowding(b.Parts))
			}
		}
	}
	return c
}
