package catalog

import (
	"maps"
	"slices"
	"sort"

	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// Since describes what has changed after the known version.
func (v *Version) Since(known uint64) *clusterv1.CurrentResponse {
	delta := &clusterv1.CurrentResponse{Version: v.Number}
	if known == 0 || known < v.Listed {
		delta.Listing = &clusterv1.Listing{
			Databases: slices.Collect(maps.Values(v.Databases)),
			TableIds:  slices.Collect(maps.Keys(v.Tables)),
		}
	}
	if known == v.Number {
		return delta
	}
	for id, t := range v.Tables {
		var buckets []*clusterv1.BucketSummary
		for i, b := range t.Buckets {
			if b.Version > known {
				buckets = append(buckets, &clusterv1.BucketSummary{
					Index: uint32(i), Version: b.Version, Parts: uint64(len(b.Parts)), Rows: b.Rows, Bytes: b.Bytes,
				})
			}
		}
		if t.Def.SchemaVersion > known {
			delta.Tables = append(delta.Tables, &clusterv1.TableChange{TableId: id, Table: t.Def, Buckets: buckets})
		} else if len(buckets) > 0 {
			delta.Tables = append(delta.Tables, &clusterv1.TableChange{TableId: id, Buckets: buckets})
		}
	}
	return delta
}

// Tail returns what a node that knows the bucket at one version lacks. manifest is the version of the
// bucket's newest manifest in S3, or 0; a node that knows nothing is sent there for the bulk.
func (b Bucket) Tail(known, manifest uint64) *clusterv1.BucketTail {
	tail := &clusterv1.BucketTail{Version: b.Version}
	if known == 0 {
		tail.Manifest, known = manifest, manifest
	}
	tail.Parts = b.Parts[sort.Search(len(b.Parts), func(i int) bool { return b.Parts[i].Added > known }):]
	return tail
}
