package dryrun

import (
	"context"
	"fmt"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// PartitionID returns the id of a table's partition, or nil for all. partition is what a user wrote after the keyword PARTITION.
func (s Service) PartitionID(ctx context.Context, sc scope.Scope, def *storev1.Table, partition string) (*string, error) {
	const before = "OPTIMIZE TABLE t PARTITION " // A statement that the engine can check the text in.
	formatted, err := s.Engine.Format(ctx, before+partition)
	if err != nil {
		return nil, err
	}
	t, err := s.Copy(ctx, sc, def)
	if err != nil {
		return nil, err
	}
	defer t.Close()
	return t.PartitionID(ctx, formatted[len(before):], sc.Statement)
}

// PartitionID returns the id of a partition as the user sees it, or nil for all. partition is what follows the keyword PARTITION,
// as the engine formats it. It is evaluated with the settings of under.
func (t *Table) PartitionID(ctx context.Context, partition string, under *resolve.Statement) (*string, error) {
	text, key := sqltext.Parse(partition), schema.KeyElements(t.Def.Schema.PartitionBy)
	var expression string
	switch {
	case text.Len() == 0 || text.Len() == 1 && text.At(0).Is("ALL"):
		return nil, nil
	case text.At(0).Is("ID"):
		expression = text.Slice(1, text.Len())
	case len(key) == 0:
		expression = "'all'"
	default:
		tuple, err := engine.One(engine.Select[engine.Described](ctx, t.engine, "DESCRIBE "+selecting([]string{schema.Tuple(key)}, t.name())))
		if err != nil {
			return nil, err
		}
		expression = idExpression(partition, tuple.Type, len(key))
	}
	s := under.WithSQL("SELECT " + expression)
	if len(t.scope.Written) > 0 { // The expression may read a table that the transaction has written.
		if _, err := t.scope.Analyze(ctx, s); err != nil {
			return nil, err
		}
	}
	id, err := engine.One(exec.Evaluate[string](ctx, t.runner, t.scope.Head, s))
	if err != nil {
		return nil, cherr.New(cherr.BadArguments, "Cannot tell which partition %s is: %v", partition, err)
	}
	return new(sqltext.Escape(id)), nil
}

// idExpression returns SQL for the id of a partition's value. The key has this many elements, and as a tuple this type.
func idExpression(value, keyType string, elements int) string {
	if given := schema.KeyElements(value); len(given) == elements {
		value = schema.Tuple(given)
	}
	values := make([]string, elements)
	for i := range values {
		values[i] = fmt.Sprintf("tupleElement(CAST(%s, %s), %d)", value, sqltext.Quote(keyType), i+1)
	}
	return schema.PartitionID(values)
}
