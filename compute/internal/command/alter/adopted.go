package alter

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// droppableKey returns the columns of a table's adopted key, if the table would otherwise not be hashed at all. The engine guards
// them as columns of the partition key, which one server would not. A merging table's are in its sorting key, and guarded anyway.
func droppableKey(def *storev1.Table) []string {
	if schema.Merging(def.Schema) {
		return nil
	}
	return schema.AdoptedColumns(def)
}

// keepsKey reports whether a table's droppable key is as good under its next definition.
func keepsKey(old, next *storev1.Table) bool {
	key := droppableKey(old)
	return schema.FitsAsKey(next, key) && schema.SameTypes(old, next, key)
}

// blockedByKey reports whether commands that lead from one definition to the next can run only once an adopted key is dropped.
func (cs Commands) blockedByKey(old, next *storev1.Table) bool {
	key := droppableKey(old)
	if key == nil {
		return false
	}
	return !keepsKey(old, next) || cs.Any(func(c Command) bool { return c.writesAny(key) || c.readsPartition(old) })
}

// writesAny reports whether the command changes the values of one of these columns, or takes its name away.
func (c Command) writesAny(columns []string) bool {
	if c.At(0).Is("UPDATE") {
		return slices.ContainsFunc(c.List(1, c.Find(1, c.Len(), "WHERE")), func(assignment string) bool {
			return slices.Contains(columns, sqltext.NewLexer(assignment).Next().Value())
		})
	}
	cur := &sqltext.Cursor{Text: c.Text, Pos: 1}
	if !c.At(0).Is("CLEAR", "DROP", "MATERIALIZE", "RENAME") || !cur.Accept("COLUMN") {
		return false
	}
	cur.Accept("IF", "EXISTS")
	return slices.Contains(columns, cur.Peek().Value())
}

// readsPartition reports whether an UPDATE or DELETE reads a virtual column that in a hashed table has the bucket too.
func (c Command) readsPartition(def *storev1.Table) bool {
	return c.updatesOrDeletes() && c.Contains(func(t sqltext.Token) bool {
		return t.IsName() && strings.HasPrefix(t.Value(), "_partition_") && !hasColumn(def, t.Value())
	})
}

// OptimizeBlockedByKey reports whether an OPTIMIZE can run only once the table's adopted key is dropped. options is what follows
// FINAL. Rows that DEDUPLICATE BY takes for equal must be in one bucket.
func OptimizeBlockedByKey(def *storev1.Table, options string) bool {
	t := sqltext.Parse(options)
	at := t.Find(0, t.Len(), "DEDUPLICATE", "BY")
	if at == t.Len() {
		return false
	}
	var compared []string
	for _, element := range t.List(at+2, t.Len()) {
		if tokens := sqltext.Lex(element); len(tokens) == 1 {
			compared = append(compared, tokens[0].Value())
		}
	}
	return !slices.Contains(compared, "*") &&
		slices.ContainsFunc(droppableKey(def), func(column string) bool { return !slices.Contains(compared, column) })
}

// DropAdoptedKey rewrites a statement's table so that it is no longer hashed, which changes no row. The statement then begins anew.
func (q Queue) DropAdoptedKey(ctx context.Context, s *Statement) (command.Result, error) {
	dealt := proto.CloneOf(s.Target.Def)
	dealt.BucketKey = nil
	result, err := q.Mutate(ctx, s.Request, s.Target, &storev1.Mutation{
		Kind: storev1.MutationKind_MUTATION_KIND_ALTER, Table: dealt, Commands: &storev1.Commands{},
		Description: "(RESET SETTING " + schema.BucketBySetting + ")",
	})
	if result.WaitFor != nil {
		return result, err
	}
	return result, cmp.Or(err, scope.ErrRace)
}
