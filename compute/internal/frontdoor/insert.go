package frontdoor

import (
	"context"
	"net/http"
	"strconv"

	"github.com/tidehouse/tidehouse/compute/internal/cherr"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/query"
	"github.com/tidehouse/tidehouse/compute/internal/statement"
	"github.com/tidehouse/tidehouse/compute/internal/write"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func (c *call) insert(ctx context.Context) error {
	q, err := statement.Analyze(c.Statement, c.head)
	switch {
	case err != nil:
		return err
	case q.Target.Table == "": // A SELECT after all, in which the word INSERT stands somewhere.
		return c.read(ctx, c.Statement)
	case c.ReadOnly || c.Settings.ReadOnly():
		return c.errReadOnly()
	case c.External != nil:
		return cherr.Unsupported("INSERT with external tables")
	}
	table, err := c.head.NeedTable(q.Target.Database, q.Target.Table)
	if err != nil {
		return err
	}
	header, err := c.fill(ctx, c.Statement, table.Def)
	if err != nil {
		return err
	}
	return c.Reply(header, nil)
}

// fill runs an INSERT for a table, and commits its parts in one edit after any other steps.
func (c *call) fill(ctx context.Context, s *statement.Statement, def *storev1.Table, first ...*storev1.Op) (http.Header, error) {
	add := &storev1.AddParts{TableId: def.Id, SchemaVersion: def.SchemaVersion}
	if len(def.BucketKey) == 0 {
		add.FillBytes = &c.Runner.SplitMinBytes
	} else {
		// Each of the user's partitions is one of the engine's for every bucket.
		const name = "max_partitions_per_insert_block"
		s = s.Force(name, strconv.FormatUint(min(s.Settings.Uint(name, 100), 1<<40)*uint64(def.Buckets), 10))
	}
	q, err := statement.Analyze(s, c.head)
	if err != nil {
		return nil, err
	}
	mode := query.Repeatable
	if c.Data != nil {
		mode = query.Once
	}
	ticket := c.Meta.Begin(c.head)
	defer ticket.Close()
	var result write.Inserted
	err = c.Runner.Run(ctx, c.head, q, mode, func(ctx context.Context, b *query.Bound) (err error) {
		result, err = c.Writer.Insert(ctx, ticket, def, func(table string) engine.Request {
			sql, params := b.Request(table)
			params.Del("compress") // There is no result.
			if b.Nodes > 1 {
				params.Set("parallel_distributed_insert_select", "0") // The scratch table exists only here.
			}
			return engine.Request{SQL: sql, Params: params, Data: c.Data}
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	ops := first
	if add.Parts = result.Parts; len(add.Parts) > 0 {
		ops = append(ops, &storev1.Op{Kind: &storev1.Op_AddParts{AddParts: add}})
	}
	if len(ops) == 0 {
		return result.Header, nil
	}
	return result.Header, ticket.Commit(ctx, ops...)
}
