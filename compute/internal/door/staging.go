package door

import (
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// stageable reports whether a statement begins like one of the changes that a transaction can hold.
func stageable(sql string) bool {
	l := sqltext.NewLexer(sql)
	first := l.Next()
	return first.Is("INSERT", "TRUNCATE") || first.Is("ALTER") && l.Next().Is("TABLE") || first.Is("WITH") && !sqltext.IsRead([]byte(sql))
}

// commitMoves commits steps that move parts, or leaves that to the transaction. There, a copy is of the parts that
// its source has now, whatever becomes of those until the commit.
func (c *call) commitMoves(ctx context.Context, ops ...*storev1.Op) error {
	if c.visit == nil {
		return c.Meta.Commit(ctx, c.Head, ops...)
	}
	for _, op := range ops {
		move := op.GetMoveParts()
		if move.PartId != nil || move.FromDetached || move.TargetId != "" && !move.Keep {
			return command.ErrNotStageable()
		}
		if move.Keep {
			move.At = &c.Head.Version
		}
	}
	c.visit.steps = ops
	return nil
}

func errNotStageable() error { return command.ErrNotStageable() }

// Stage gives the statement's steps and packs to its transaction.
func (c *call) Stage(ctx context.Context, ticket *meta.Ticket, steps ...*storev1.Op) error {
	c.visit.steps, c.visit.ticket = steps, ticket
	return c.handOver(ctx)
}
