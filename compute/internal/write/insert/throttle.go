package insert

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/watched"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// throttle delays an insert while a table's merges are behind, and refuses it once they are far behind.
func (p *Pipeline) throttle(ctx context.Context, asked settings.Values, t *meta.Table) error {
	limits := partLimitsOf(t.Def, asked)
	total, _, _ := t.Totals()
	if err := limits.checkTotal(total); err != nil {
		return err
	}
	parts, err := p.cfg.Meta.Parts(ctx, t.Def.Id, limits.crowded(t.Buckets))
	if err != nil {
		return err
	}
	delay, err := limits.delay(model.Crowding(parts))
	if delay > 0 {
		watched.Receive(ctx, time.After(delay))
	}
	return err
}

// partLimits says how many parts a table may have before inserts are held back.
type partLimits struct {
	def *storev1.Table
	// total is the count in the whole table at which inserts are refused. It is compared with the parts of one bucket.
	total uint64
	// delayAt and refuseAt are counts in one partition of one bucket.
	delayAt, refuseAt uint64
}

// partLimitsOf takes each limit from the statement's settings, or else from the table's. A limit of 0 is none.
func partLimitsOf(def *storev1.Table, asked settings.Values) partLimits {
	limit := func(name string, otherwise uint64) uint64 {
		return cmp.Or(asked.Uint(name, 0), schema.Number(def.Schema, name, otherwise), math.MaxInt64)
	}
	return partLimits{
		def:      def,
		total:    limit("max_parts_in_total", 100_000),
		delayAt:  limit("parts_to_delay_insert", 1000),
		refuseAt: limit("parts_to_throw_insert", 3000),
	}
}

func (l partLimits) checkTotal(parts uint64) error {
	if parts/bucketsPerPartition(l.def) < l.total {
		return nil
	}
	return cherr.New(cherr.TooManyParts, "Too many parts (%d) in all partitions in total in table %s.%s", parts, l.def.Database, l.def.Name)
}

// crowded returns the buckets with so many parts that one of their partitions may have reached a limit. Usually there is none, and
// then the insert need not ask metad for any list of parts.
func (l partLimits) crowded(buckets []*clusterv1.BucketSummary) (crowded []*clusterv1.BucketSummary) {
	for _, b := range buckets {
		if b.Parts >= min(l.delayAt, l.refuseAt) {
			crowded = append(crowded, b)
		}
	}
	return crowded
}

// delay returns how long an insert waits if the fullest partition of any bucket has so many parts, or why it is refused.
// The wait grows linearly, up to max_delay_to_insert just before the refusal.
func (l partLimits) delay(parts uint64) (time.Duration, error) {
	switch {
	case parts >= l.refuseAt:
		const text = "Too many parts (%d) in one partition and bucket of table %s.%s. Merges are processing significantly slower than inserts"
		return 0, cherr.New(cherr.TooManyParts, text, parts, l.def.Database, l.def.Name)
	case parts >= l.delayAt:
		longest := time.Duration(min(3600, schema.Number(l.def.Schema, "max_delay_to_insert", 1))) * time.Second
		return time.Duration(float64(longest) * float64(parts-l.delayAt+1) / float64(l.refuseAt-l.delayAt)), nil
	}
	return 0, nil
}
