package frontdoor

import (
	"context"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/cherr"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/meta"
	"github.com/tidehouse/tidehouse/compute/internal/statement"
	"github.com/tidehouse/tidehouse/internal/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// stageable reports whether a statement begins like one of the changes that a transaction can hold.
func stageable(sql string) bool {
	l := sqltext.NewLexer(sql)
	first := l.Next()
	return first.Is("INSERT", "TRUNCATE") || first.Is("ALTER") && l.Next().Is("TABLE") || first.Is("WITH") && !sqltext.IsRead([]byte(sql))
}

func errNotStageable() error {
	return cherr.Unsupported("Within a transaction, any change but INSERT into a table, TRUNCATE, DROP PARTITION, and REPLACE or ATTACH PARTITION FROM")
}

// stageInsert uploads an insert's parts, and leaves committing them to the transaction.
func (c *call) stageInsert(ctx context.Context, table *meta.Table) error {
	ticket := c.Meta.Begin(c.head)
	defer ticket.Close()
	made, err := c.produceSpread(ctx, ticket, c.Statement, table)
	if err != nil {
		return err
	}
	c.noteSummary(engine.SummaryOf(made.Header))
	if adds := c.addOps(made); len(adds) > 0 {
		c.visit.steps, c.visit.ticket = append(made.onceOps(c.Settings), adds...), ticket
	}
	return c.Reply(made.Header, nil)
}

// commitMoves commits steps that move parts, or leaves that to the transaction. There, a copy is of the parts that
// its source has now, whatever becomes of those until the commit.
func (c *call) commitMoves(ctx context.Context, ops ...*storev1.Op) error {
	if c.visit == nil {
		return c.Meta.Commit(ctx, c.head, ops...)
	}
	for _, op := range ops {
		move := op.GetMoveParts()
		if move.PartId != nil || move.FromDetached || move.TargetId != "" && !move.Keep {
			return errNotStageable()
		}
		if move.Keep {
			move.At = &c.head.Version
		}
	}
	c.visit.steps = ops
	return nil
}

// mayReadTable refuses a table that the transaction has written, since its rows would lack those changes. v may be nil.
func (v *visit) mayReadTable(t *meta.Table) error {
	if v != nil && t != nil && slices.Contains(v.written, t.Def.Id) {
		return cherr.Unsupported("Reading table %s within the transaction that has written it", t.Def.Name)
	}
	return nil
}

// mayRead is mayReadTable for all that queries read, also through views, and for the system tables that count rows.
func (v *visit) mayRead(queries ...*statement.Query) error {
	for _, q := range queries {
		if v == nil || len(v.written) == 0 || q == nil || q.Describes() {
			continue
		}
		for _, name := range q.System {
			if q.InPast() {
				break
			}
			if strings.Contains(name, "parts") || (name == "tables" || name == "columns") && sqltext.Contains(q.SQL, maySize) {
				return cherr.Unsupported("Reading sizes from system.%s within a transaction that has written", name)
			}
		}
		for _, s := range q.Sources {
			if err := v.mayReadTable(s.Table); err != nil && !q.InPast() {
				return err
			}
			if err := v.mayRead(s.Inner); err != nil {
				return err
			}
		}
	}
	return nil
}

// maySize reports whether a token may select a column of system.tables or system.columns that depends on the rows.
func maySize(t sqltext.Token) bool {
	name := t.Value()
	return t.Is("*") || t.Text == "COLUMNS" || t.IsName() && (strings.HasPrefix(name, "total_") || strings.HasSuffix(name, "parts") || strings.HasSuffix(name, "_bytes"))
}
