package dryrun

import (
	"context"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
)

// ChooseBuckets sets the bucket count and key of Def, so that rows which the table's engine may combine are always in one bucket.
func (t *Table) ChooseBuckets(ctx context.Context) (err error) {
	def, s := t.Def, t.Def.Schema
	if def.Buckets, err = schema.BucketCount(s); err != nil {
		return err
	}
	if s.DeclaredEngine != "" {
		def.Buckets = 1 // Its rows stay in the order in which they came.
	}
	def.BucketKey = nil
	if schema.Merging(s) {
		def.BucketKey = schema.KeyColumns(def)
	}
	by, chosen := schema.Setting(s, schema.BucketBySetting)
	if chosen {
		if def.BucketKey, err = t.chosenKey(ctx, by, def.BucketKey); err != nil {
			return err
		}
	}
	if def.Buckets == 1 || schema.Merging(s) && len(def.BucketKey) == 0 {
		def.Buckets, def.BucketKey = 1, nil
	}
	err = t.CheckPhysical(ctx)
	if err != nil && !chosen && len(def.BucketKey) > 0 && ctx.Err() == nil {
		// Not all that can be sorted by can be hashed in a partition key. One bucket is always right.
		def.Buckets, def.BucketKey = 1, nil
		return t.CheckPhysical(ctx)
	}
	return err
}

// AdoptKey makes these columns the bucket key of Def, without a setting that says so. If the engine objects, Def stays as it is.
func (t *Table) AdoptKey(ctx context.Context, columns []string) {
	old := t.Def.BucketKey
	key, err := t.chosenKey(ctx, schema.JoinNames(columns), schema.KeyColumns(t.Def))
	if err != nil {
		return
	}
	t.Def.BucketKey = key
	if t.CheckPhysical(ctx) != nil {
		t.Def.BucketKey = old
	}
}

// CheckPhysical makes sure that the engine takes Def in the form in which it is mounted and written.
func (t *Table) CheckPhysical(ctx context.Context) error {
	return t.engine.Exec(ctx, "CREATE TABLE "+sqltext.Name(t.database, helperName+layout.NewID())+" "+schema.Physical(t.Def))
}

// chosenKey returns the expressions of the setting bucket_by. For a merging engine they may depend only on the allowed ones.
func (t *Table) chosenKey(ctx context.Context, by string, allowed []string) ([]string, error) {
	formatted, err := t.engine.Format(ctx, "SELECT f("+by+"\n)")
	if err != nil {
		return nil, err
	}
	call := sqltext.Parse(sqltext.Escape(formatted))
	readsTable := strings.Contains(formatted, "(SELECT ") || strings.Contains(formatted, engine.Prefix)
	if call.Skip(2) != call.Len() || call.Len() == 4 || readsTable {
		return nil, cherr.New(cherr.BadArguments, "Setting bucket_by must be an expression over the table's columns")
	}
	key := schema.KeyElements(call.Slice(3, call.Len()-1))
	types, err := engine.Ask[engine.Described](ctx, t.engine, engine.Request{SQL: "DESCRIBE " + selecting(key, t.name())})
	if err != nil {
		return nil, err
	}
	if len(types) != len(key) || slices.ContainsFunc(types, func(c engine.Described) bool { return !schema.Hashable(c.Type) }) {
		return nil, cherr.New(cherr.BadArguments, "Setting bucket_by cannot hash floats or values of varying type")
	}
	rest := slices.DeleteFunc(slices.Clone(key), func(e string) bool { return slices.Contains(allowed, e) })
	if !schema.Merging(t.Def.Schema) || len(rest) == 0 {
		return key, nil
	}
	onlyAllowed := selecting(slices.Concat(allowed, []string{"0"}), t.name())
	if err := t.engine.Run(ctx, engine.Request{SQL: "DESCRIBE " + selecting(rest, onlyAllowed)}); err != nil {
		return nil, cherr.New(cherr.BadArguments, "For a %s, bucket_by may use only these columns of the sorting key: %s",
			t.Def.Schema.Engine, strings.Join(allowed, ", "))
	}
	return key, nil
}

// selecting returns a subquery, with its brackets.
func selecting(expressions []string, from string) string {
	return "(SELECT " + strings.Join(expressions, ", ") + " FROM " + from + ")"
}
