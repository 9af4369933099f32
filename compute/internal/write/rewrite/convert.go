package rewrite

import (
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Convert brings an insert's parts, written under an earlier definition, up to a table's present one, as
// if they had been committed before each ALTER in between. They stay in their order.
func (w *Worker) Convert(
	ctx context.Context, hold *meta.Hold, ticket *meta.Ticket, def *storev1.Table, written uint64, parts []*storev1.Part,
) ([]*storev1.Part, error) {
	if written >= def.PartsFrom {
		return parts, nil
	}
	if err := cherr.MissingSecrets(credential.OfCommands(def, def.Conversion)); err != nil {
		return nil, err
	}
	head, err := hold.At(ctx, def.PartsFrom-1)
	if err != nil {
		return nil, err
	}
	then, err := hold.At(ctx, def.PartsFrom)
	if err != nil {
		return nil, err
	}
	before, after := head.ByID(def.Id), then.ByID(def.Id)
	if before == nil || after == nil {
		return nil, meta.ErrGone
	}
	if parts, err = w.Convert(ctx, hold, ticket, before.Def, written, parts); err != nil {
		return nil, err
	}
	for i, p := range parts {
		p.MinSequence, p.MaxSequence = uint64(i+1), uint64(i+1) // Only to keep their order; the commit gives the real ones.
	}
	changes, err := w.alter(ctx, ticket, head, before.Def, after.Def, def.Conversion, parts)
	results := map[*storev1.Part][]*storev1.Part{}
	for _, c := range changes {
		results[c.Sources[0]] = c.Results
	}
	var converted []*storev1.Part
	for _, p := range parts {
		if made, changed := results[p]; changed {
			converted = append(converted, made...)
		} else {
			converted = append(converted, p)
		}
	}
	return converted, err
}
