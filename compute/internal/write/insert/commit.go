package insert

import (
	"context"
	"errors"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Commit adds an upload's parts to their tables, in one edit after other steps. If an ALTER has changed one of the tables since
// its parts were made, or is just finishing, the parts are converted and the edit is sent again. s is the scope of Produce.
func (p *Pipeline) Commit(ctx context.Context, ticket *meta.Ticket, s scope.Scope, upload *Upload, first ...*storev1.Op) error {
	for {
		err := ticket.Commit(ctx, slices.Concat(first, p.addSteps(upload))...)
		if !refusalOf(err).curedByConverting(first) {
			return err
		}
		head, err := p.cfg.Meta.Await(ctx, upload.acceptedAt)
		if err != nil {
			return err
		}
		conversions, err := upload.conversions(head)
		if err != nil {
			return err
		}
		for _, c := range conversions {
			parts, err := p.cfg.Converter.Convert(ctx, s.Hold, ticket, c.to, upload.defs[c.table].SchemaVersion, upload.parts[c.table])
			if err != nil {
				return err
			}
			upload.defs[c.table], upload.parts[c.table] = c.to, parts
		}
	}
}

// commitDeduplicated commits an upload, less the parts that their tables already have from an earlier insert with the same token
// or rows. It reports whether any were left out.
func (p *Pipeline) commitDeduplicated(
	ctx context.Context, ticket *meta.Ticket, s scope.Scope, upload *Upload,
) (duplicate bool, err error) {
	for upload.hasParts() {
		steps := upload.deduplicationSteps(s.Settings)
		err = p.Commit(ctx, ticket, s, upload, steps...)
		if !meta.Duplicate(err) {
			return duplicate, err
		}
		duplicate = true
		repeats := meta.RepeatsOf(err)
		if repeats == nil {
			break // The token was known, and it stands for the whole insert.
		}
		for i, def := range upload.defs {
			upload.parts[i] = repeats.NewParts(steps[0].GetUseContent(), def.Id, upload.parts[i])
		}
	}
	return duplicate, nil
}

// addSteps returns a step for each table that has parts.
func (p *Pipeline) addSteps(upload *Upload) (steps []*storev1.Op) {
	for i, def := range upload.defs {
		if len(upload.parts[i]) == 0 {
			continue
		}
		add := &storev1.AddParts{TableId: def.Id, SchemaVersion: def.SchemaVersion, Parts: upload.parts[i]}
		if len(def.BucketKey) == 0 {
			add.FillBytes = &p.cfg.SplitMinBytes
		}
		steps = append(steps, &storev1.Op{Kind: &storev1.Op_AddParts{AddParts: add}})
	}
	return steps
}

// refusal is what the result of a commit says about trying again.
type refusal struct {
	// outdated says that the catalog has moved on, and conflict that a part or record which the edit names has changed.
	outdated, conflict bool
	// step is the index of the step that was refused, or -1.
	step int
}

func refusalOf(err error) refusal {
	return refusal{outdated: meta.Outdated(err), conflict: meta.Conflict(err), step: meta.RefusedStep(err)}
}

// curedByConverting reports whether the same edit may succeed once its parts fit their tables' present definitions. That is not so
// if one of the caller's steps, which come first in the edit, is out of date itself: it would be sent again unchanged, for ever.
// Only the steps of deduplication name no version of a definition.
func (r refusal) curedByConverting(first []*storev1.Op) bool {
	if !r.outdated || r.conflict {
		return false
	}
	if r.step < 0 || r.step >= len(first) {
		return true
	}
	return first[r.step].GetUseToken() != nil || first[r.step].GetUseContent() != nil
}

// acceptedAt reports whether no table of the upload is closed to new parts, as one is while an ALTER of it finishes.
func (u *Upload) acceptedAt(head *meta.Head) bool {
	return !slices.ContainsFunc(u.defs, func(def *storev1.Table) bool {
		t := head.ByID(def.Id)
		return t != nil && model.Closed(t.State)
	})
}

// conversion says that the parts of an upload's table, given by its index, must be brought up to a definition.
type conversion struct {
	table int
	to    *storev1.Table
}

// conversions returns what must be done before the upload can be committed on head, or why it never can.
func (u *Upload) conversions(head *meta.Head) (conversions []conversion, err error) {
	for i, def := range u.defs {
		t := head.ByID(def.Id)
		switch {
		case len(u.parts[i]) == 0 && (i > 0 || t != nil):
			// A table without parts is not in the edit. Only the one that the insert names must still exist.
		case t == nil:
			return nil, cherr.New(cherr.UnknownTable, "Table %s.%s was dropped during the insert", def.Database, def.Name)
		case t.Def.FedFrom > def.SchemaVersion:
			// The new view would get these rows neither from its POPULATE nor from this insert.
			const text = "A materialized view was populated from %s.%s during the insert, which changed nothing and can be repeated"
			return nil, errors.Join(cherr.New(cherr.Aborted, text, def.Database, def.Name), scope.ErrRace)
		default:
			conversions = append(conversions, conversion{table: i, to: t.Def})
		}
	}
	return conversions, nil
}
