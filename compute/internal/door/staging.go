package door

import (
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// stageable reports whether a statement begins like one of the changes that a transaction can hold.
func stageable(sql string) bool {
	l := sqltext.NewLexer(sql)
	first := l.Next()
	return first.Is("INSERT", "TRUNCATE") || first.Is("ALTER") && l.Next().Is("TABLE") || first.Is("WITH") && !sqltext.IsRead([]byte(sql))
}

// Stage gives the statement's steps and packs to its transaction.
func (c *call) Stage(ctx context.Context, ticket *meta.Ticket, steps ...*storev1.Op) error {
	c.visit.steps, c.visit.ticket = steps, ticket
	return c.handOver(ctx)
}
