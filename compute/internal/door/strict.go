package door

import (
	"context"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/kafka"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/load"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// makeStrict has the messages of a table with kafka_strict checked against its columns, and against those that its views
// copy them to. The engine would cast a value to such a column's type without a word, even if that changes it.
func (p *parser) makeStrict() {
	if p.cfg.Strict == nil {
		return
	}
	copies := map[string][]load.Copy{}
	for _, view := range p.Head.ViewsOf(p.def) {
		addCopies(copies, p.def, view.Def, p.targetOf(view))
	}
	var columns []load.MessageColumn
	for _, c := range p.columns() {
		columns = append(columns, load.MessageColumn{Name: c.Name, Type: c.Type, Copies: copies[c.Name]})
	}
	p.cfg.Format.Append = load.NewMessageEncoder(*p.cfg.Strict, p.cfg.Zone(), columns).Append
}

// targetOf returns the table that keeps a materialized view's rows.
func (p *parser) targetOf(view *meta.Table) *storev1.Table {
	if to := view.Def.Target; to != nil {
		if t := p.Head.Table(to.Database, to.Name); t != nil {
			return t.Def
		}
	}
	return view.Def
}

// addCopies notes, by the name of a column of source, the columns of target that a view copies it to.
func addCopies(copies map[string][]load.Copy, source, view, target *storev1.Table) {
	types := map[string]string{}
	for _, c := range target.Columns {
		types[c.Name] = c.Type
	}
	for _, c := range kafka.CopiedColumns(view.View.Query, source) {
		if to, stored := types[c.To]; stored {
			copies[c.From] = append(copies[c.From], load.Copy{Name: c.To + " of " + target.Name, Type: to, FillsNull: c.FillsNull})
		}
	}
}

// screen notes in outcome the messages that a strict table refuses by itself. That takes no call of the engine, so most
// holds only where it is how many may be skipped.
func (p *parser) screen(b kafka.Batch, most int, outcome kafka.Outcome) {
	var rows []byte
	for i, s := range b.Spans {
		found := 0
		for n, m := range s.Messages[:outcome.Taken[i]] {
			if !kafka.HasData(m) {
				continue
			}
			var err error
			if rows, _, err = p.cfg.Format.Append(rows[:0], m.Value); err == nil {
				continue
			}
			outcome.Bad[m] = "Cannot parse input: " + err.Error()
			if found++; b.Mode == kafka.Pause && found > most {
				outcome.Taken[i] = n
				break
			}
		}
	}
}

// cannotConvert reports whether the engine has refused to convert a value, as accurateCast does in a view.
func cannotConvert(err error) bool {
	const cannotConvertType, nullInOrdinaryColumn = 70, 349
	return cherr.Has(err, cannotConvertType, nullInOrdinaryColumn)
}

// siftByViews adds to outcome the messages with a value that a view cannot convert. It commits nothing.
func (p *parser) siftByViews(ctx context.Context, b kafka.Batch, most int, outcome kafka.Outcome) (err error) {
	try := func(messages []*kafka.Message) (string, error) {
		messages = slices.DeleteFunc(messages, func(m *kafka.Message) bool { return outcome.Bad[m] != "" })
		result, problem, err := p.load(ctx, messages, nil, nil, usesFacts(p.Head.ViewsOf(p.def)))
		defer result.drop()
		if err != nil || problem != "" || len(messages) == 0 {
			return problem, err
		}
		ticket := p.Meta.Begin(p.Head)
		defer ticket.Close()
		if _, err = p.runViews(ctx, ticket, result); cannotConvert(err) {
			return engine.Unmask(err.Error(), nil, p.def.Database), nil
		}
		return "", err
	}
	for i, s := range b.Spans {
		if outcome.Taken[i], err = kafka.Sift(s.Messages[:outcome.Taken[i]], most, outcome.Bad, try); err != nil {
			return err
		}
	}
	return nil
}
