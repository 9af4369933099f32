package exec

import (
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

// Spend counts such a step, with what each node has done in it. It fails if the query has passed a limit on its time or its reading.
func (b *Bound) Spend(step ...*clusterv1.Sent) error {
	if err := b.allowance.Spend(step...); err != nil {
		return err
	}
	return b.allowance.CheckTime(time.Now())
}
