package doctor

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/dustin/go-humanize"
)

const (
	// tolerance is how far from an even share of a table a node's may be.
	tolerance = 0.25
	// bucketsPerNode keeps a map of equal buckets within the tolerance.
	bucketsPerNode = 4
	maxBuckets     = 1024
	// minSkewBytes keeps small tables out of it where every table is split.
	minSkewBytes = 1 << 20
	// dominance is how many times the mean of the other buckets marks one that a key dominates.
	dominance = 2
)

// skew finds a big table whose bytes lie unevenly on a group's nodes. A query takes as long as the fullest needs.
func skew(t Table, g Group, splitMin uint64) []Finding {
	owners, enough := g.Owners[len(t.BucketBytes)], bucketsPerNode*len(g.Nodes)
	var total uint64
	shares := map[string]uint64{}
	for i, owner := range owners {
		total, shares[owner] = total+t.BucketBytes[i], shares[owner]+t.BucketBytes[i]
	}
	// Dealing fills one bucket after the other, so such a table evens out only as it grows.
	filling := t.BucketKey == "" && total < splitMin*uint64(min(enough, len(owners)))
	if len(g.Nodes) < 2 || total < max(splitMin, minSkewBytes) || filling {
		return nil
	}
	even := float64(total) / float64(len(g.Nodes))
	off := func(node string) float64 { return math.Abs(float64(shares[node])/even - 1) }
	worst := slices.MaxFunc(g.Nodes, func(a, b string) int {
		return cmp.Or(cmp.Compare(off(a), off(b)), cmp.Compare(shares[a], shares[b]))
	})
	if off(worst) <= tolerance {
		return nil
	}
	cause, reason, advice := whySkewed(t, total, len(g.Nodes))
	f := t.warning("skew", cause, off(worst), fmt.Sprintf("%s holds %s of %s, where an even share is %s. %s",
		worst, humanize.IBytes(shares[worst]), t, humanize.IBytes(uint64(even)), reason), advice)
	f.Group = g.Name
	return []Finding{f}
}

func whySkewed(t Table, total uint64, nodes int) (cause, reason, advice string) {
	buckets, largest := len(t.BucketBytes), slices.Max(t.BucketBytes)
	more := func(n int) string {
		return fmt.Sprintf("ALTER TABLE %s MODIFY SETTING buckets = %d", t.sql(), min(maxBuckets, 1<<bits.Len(uint(n-1))))
	}
	switch share := percent(float64(largest) / float64(total)); {
	case t.BucketKey != "" && largest*uint64(buckets-1) > dominance*(total-largest):
		return "dominant_key", fmt.Sprintf("One of its %d buckets holds %s of it, so a few values of %s dominate.", buckets, share,
				t.BucketKey),
			fmt.Sprintf("Hash by an expression with more, and more even, values: ALTER TABLE %s MODIFY SETTING bucket_by = '…'. "+
				"More buckets will not help.", t.sql())
	case buckets < bucketsPerNode*nodes && buckets < maxBuckets:
		return "too_few_buckets", fmt.Sprintf("It has %s, too few for %d nodes.", plural(buckets, "bucket"), nodes),
			fmt.Sprintf("Give it at least %d for each node: %s.", bucketsPerNode, more(bucketsPerNode*nodes))
	case t.BucketKey == "":
		return "large_parts", fmt.Sprintf("Its parts are dealt to buckets whole, and the fullest bucket holds %s of it.", share),
			fmt.Sprintf("Further inserts go to the emptiest buckets. To even it out now, hash its rows: "+
				"ALTER TABLE %s MODIFY SETTING bucket_by = '…'.", t.sql())
	}
	return "uneven_buckets", fmt.Sprintf("Its %d buckets differ in size, though no key dominates.", buckets),
		fmt.Sprintf("Hash by an expression with more values than %s, or use smaller buckets: %s.", t.BucketKey, more(2*buckets))
}
