package door

import (
	"context"
	"errors"
	"math"
	"net/url"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/kafka"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/compute/internal/write/insert"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// maxBadInSpan is how many bad messages of a partition one batch takes. Each costs a few calls of the engine.
const maxBadInSpan = 200

// Ingest commits a batch of a Kafka table's messages: what its views make of them, their dead letters and their offsets.
func (d *Door) Ingest(ctx context.Context, b kafka.Batch) (kafka.Outcome, error) {
	c := &call{Door: d, Scope: scope.Scope{Hold: d.Meta.Hold(), Views: d.EngineViews, Statement: &resolve.Statement{Caller: auth.Background(b.Table), Database: b.Table.Database}}}
	defer c.Hold.Release()
	var err error
	if c.Head, err = d.Meta.Current(ctx); err != nil {
		return kafka.Outcome{}, err
	}
	c.Source = c.Head
	most := maxBadInSpan
	if b.Mode == kafka.Pause {
		most = min(b.Skip, math.MaxInt32)
	}
	outcome, err := c.ingest(ctx, b, most, func(taken []int) []*storev1.Op { return []*storev1.Op{b.Op(b.Advances(taken))} })
	return outcome, unmasked(err, b.Table.Database)
}

// ingest takes each span up to more than most bad messages. steps returns what else to commit for so many of each.
func (c *call) ingest(ctx context.Context, b kafka.Batch, most int, steps func(taken []int) []*storev1.Op) (kafka.Outcome, error) {
	outcome, table := kafka.Outcome{Bad: kafka.Bad{}}, c.Head.ByID(b.Table.Id)
	if table == nil || table.Def.Detached || len(c.Head.ViewsOf(table.Def)) == 0 {
		return outcome, cherr.New(cherr.UnknownTable, "Table %s.%s is gone, or has no materialized view", b.Table.Database, b.Table.Name)
	}
	for _, s := range b.Spans {
		outcome.Taken = append(outcome.Taken, len(s.Messages))
	}
	p := &parser{call: c, cfg: b.Config, def: table.Def}
	p.makeStrict()
	err := p.commit(ctx, b, most, &outcome, steps)
	if b.Strict != nil && b.Mode == kafka.DeadLetters && cannotConvert(err) {
		if err = p.siftByViews(ctx, b, most, outcome); err == nil {
			err = p.commit(ctx, b, most, &outcome, steps)
		}
	}
	return outcome, err
}

// commit commits as much of a batch as outcome has taken, or less if it finds more than most bad messages.
func (p *parser) commit(ctx context.Context, b kafka.Batch, most int, outcome *kafka.Outcome, steps func(taken []int) []*storev1.Op) error {
	result, broken, err := p.sort(ctx, b, most, *outcome)
	defer result.drop()
	if err != nil || !slices.ContainsFunc(outcome.Taken, func(n int) bool { return n > 0 }) {
		return err
	}
	ticket := p.Meta.Begin(p.Head)
	defer ticket.Close()
	made, err := p.runViews(ctx, ticket, result)
	if err == nil && len(broken) > 0 && b.Mode == kafka.DeadLetters {
		err = p.addDeadLetters(ctx, ticket, made, p.def, broken, outcome.Bad)
	}
	if outcome.Rows = result.rows; err != nil {
		return err
	}
	return p.Inserts.Commit(ctx, ticket, p.Scope, made, steps(outcome.Taken)...)
}

// runViews uploads what the table's views make of parsed messages.
func (p *parser) runViews(ctx context.Context, ticket *meta.Ticket, result parsed) (*insert.Upload, error) {
	// One thread keeps the rows in their order, and beside their facts.
	s := &resolve.Statement{Caller: p.Caller, Database: p.Database, Statement: parse.New("INSERT INTO " + sqltext.Name(p.def.Name) + " (" + result.columns + ") " + result.query),
		Params: url.Values{"max_threads": {"1"}, "insert_allow_materialized_columns": {"1"}, "joined_subquery_requires_alias": {"0"}}}
	return p.Inserts.Produce(ctx, ticket, insert.Input{Scope: p.With(s), Table: p.Head.ByID(p.def.Id), Consuming: true})
}

// sort loads a batch. If that fails, it finds the bad messages, notes them and how far the batch goes in outcome, and
// loads the rest. The caller drops the result in any case.
func (p *parser) sort(ctx context.Context, b kafka.Batch, most int, outcome kafka.Outcome) (result parsed, broken []*kafka.Message, err error) {
	screened, sifted := b.Strict == nil, false
	for {
		var good, streamed []*kafka.Message
		broken = nil
		for i, s := range b.Spans {
			for _, m := range s.Messages[:outcome.Taken[i]] {
				if outcome.Bad[m] != "" {
					broken = append(broken, m)
				} else if kafka.HasData(m) {
					good = append(good, m)
				}
			}
		}
		if b.Mode == kafka.Stream {
			streamed = broken
		}
		result, problem, err := p.load(ctx, good, streamed, outcome.Bad, usesFacts(p.Head.ViewsOf(p.def)))
		if err != nil || problem == "" {
			return result, broken, err
		}
		if !screened {
			screened = true
			p.screen(b, most, outcome)
			result.drop()
			continue
		}
		if sifted {
			return result, nil, errors.New("the messages can be parsed in parts, but not together: " + problem)
		}
		for i, s := range b.Spans {
			outcome.Taken[i], err = kafka.Sift(s.Messages, most, outcome.Bad, func(messages []*kafka.Message) (string, error) {
				_, problem, err := p.parse(ctx, messages, p.count)
				return problem, err
			})
			if err != nil {
				return result, nil, err
			}
		}
		sifted = true
		result.drop()
	}
}

// usesFacts reports whether views may read a Kafka table's virtual columns.
func usesFacts(views []*meta.Table) bool {
	return slices.ContainsFunc(views, func(view *meta.Table) bool {
		return slices.ContainsFunc(sqltext.Lex(view.Def.View.Query), func(t sqltext.Token) bool {
			return model.IsKafkaFact(t.Value()) || t.Value() == "_headers" || t.Is("COLUMNS", "SETTINGS")
		})
	})
}
