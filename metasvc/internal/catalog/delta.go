package catalog

import (
	"maps"
	"slices"

	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Since describes what has changed after the known version.
func (v *Version) Since(known uint64) *clusterv1.CurrentResponse {
	delta := &clusterv1.CurrentResponse{Version: v.Number, Collected: v.Collected}
	if known == v.Number && known != 0 {
		return delta
	}
	if known == 0 || known < v.Listed {
		delta.Listing = v.listing()
	}
	for id, t := range v.Tables {
		if t.Def == nil {
			continue
		}
		if delta.Listing != nil {
			delta.Listing.TableIds = append(delta.Listing.TableIds, id)
		}
		if t.touched <= known {
			continue
		}
		change := &clusterv1.TableChange{TableId: id}
		if t.Def.SchemaVersion > known {
			change.Table = t.Def
		}
		if t.State.GetVersion() > known {
			change.State = t.State
		}
		for i, b := range t.Buckets[:t.Def.Buckets] {
			if max(b.changed, b.moved) > known || change.Table != nil && b.changed > 0 {
				change.Buckets = append(change.Buckets, b.summary(i, v.Number))
			}
		}
		if change.Table != nil || change.State != nil || change.Buckets != nil {
			delta.Tables = append(delta.Tables, change)
		}
	}
	return delta
}

func (v *Version) listing() *clusterv1.Listing {
	return &clusterv1.Listing{
		Databases: slices.Collect(maps.Values(v.Databases)), Switches: v.Switches, Records: slices.Collect(maps.Values(v.Records)),
		Snapshots: slices.DeleteFunc(slices.Clone(v.Snapshots), func(s *storev1.NamedSnapshot) bool { return s.Dropped != 0 }),
	}
}

// Past describes a retained version whole. Databases have no history: it has today's, and those of its tables.
func (v *Version) Past(version uint64) *clusterv1.CurrentResponse {
	past := &clusterv1.CurrentResponse{Version: version, Listing: v.listing()}
	listed := map[string]bool{}
	for id, t := range v.Tables {
		def := t.DefAt(version)
		if def == nil {
			continue
		}
		if !listed[def.Database] && v.Databases[def.Database] == nil {
			listed[def.Database] = true
			past.Listing.Databases = append(past.Listing.Databases, &storev1.Database{Name: def.Database})
		}
		change := &clusterv1.TableChange{TableId: id, Table: def}
		for i, b := range t.Buckets[:def.Buckets] {
			change.Buckets = append(change.Buckets, b.summary(i, version))
		}
		past.Listing.TableIds, past.Tables = append(past.Listing.TableIds, id), append(past.Tables, change)
	}
	return past
}

func (b Bucket) summary(index int, version uint64) *clusterv1.BucketSummary {
	sums := b.totals
	if version < b.changed {
		sums = b.totalsAt(version)
	}
	return &clusterv1.BucketSummary{
		Index: uint32(index), Version: min(version, b.changed), Moved: b.moved, Parts: sums.parts, Rows: sums.rows, Bytes: sums.bytes,
	}
}

func (b Bucket) totalsAt(version uint64) (sums totals) {
	for _, p := range b.Parts {
		if model.Visible(p, version) {
			sums.add(p)
		}
	}
	return sums
}

// Tail leads a node from what it knows of the bucket to the version that it wants. manifest is the version
// of the bucket's newest manifest in S3, or 0; a node that knows nothing is sent there for the bulk.
func (b Bucket) Tail(span *clusterv1.BucketSpan, manifest uint64) *clusterv1.BucketTail {
	tail := &clusterv1.BucketTail{Moved: map[uint64]*storev1.Location{}}
	// A start is of use only if every removal since is still on record.
	for _, start := range []uint64{manifest, span.Known} {
		if start != 0 && start >= b.forgotten {
			tail.From = start
		}
	}
	knownMoved := manifest
	if tail.From == span.Known {
		knownMoved = span.KnownMoved
	}
	for _, p := range b.Parts {
		switch had, has := model.Visible(p, tail.From), model.Visible(p, span.Wanted); {
		case has && !had:
			tail.Added = append(tail.Added, p)
		case had && !has:
			tail.Removed = append(tail.Removed, p.Id)
		case had && p.Location.Moved > knownMoved:
			tail.Moved[p.Id] = p.Location
		}
	}
	return tail
}
