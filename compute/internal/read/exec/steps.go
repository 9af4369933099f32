package exec

import (
	"context"
	"net/url"
	"time"

	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// StepParams returns the settings for a step that each node runs as a statement of its own, with what is left of the query's limits.
func (b *Bound) StepParams() url.Values {
	params := b.Query.StepParams()
	b.tuneReads(params)
	b.allowance.Limit("", params, time.Now())
	return params
}

// Spend counts such a step, with what each node has done in it. It fails if the query has passed a limit on its reading.
func (b *Bound) Spend(step ...*clusterv1.Sent) error { return b.allowance.Spend(step...) }

// WithSnapshots pins snapshots on this node, in their order, for as long as run takes.
func (r *Runner) WithSnapshots(ctx context.Context, snapshots []*clusterv1.Snapshot, run func() error) error {
	for _, spec := range snapshots {
		pin, err := r.cfg.Snapshots.Pin(ctx, spec)
		if err != nil {
			return err
		}
		defer pin.Release()
	}
	return run()
}
