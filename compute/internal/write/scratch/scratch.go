package scratch

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/uuid"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// scratch is a copy of a table on the local disk, in which the engine makes parts. It serves one write.
type scratch struct {
	engine         *engine.Engine
	def            *storev1.Table
	database, name string
	// dir is the folder that holds its parts.
	dir  string
	drop func()
	// hashing says that the engine logs a hash of each inserted block. For that it makes parts, even if the table stores none.
	hashing bool
}

// slowDownSeconds is how long the engine waits before each block of an insert that is slowed down.
const slowDownSeconds = "5"

// scratchSettings take the table's own limits out of the way, and set the delay that slowDown switches on.
var scratchSettings = []*storev1.Setting{
	{Name: "old_parts_lifetime", Value: "0"},
	// No merges but those asked for, and a part that ends up empty stays to say so.
	{Name: "max_bytes_to_merge_at_max_space_in_pool", Value: "0"},
	{Name: "max_number_of_merges_with_ttl_in_pool", Value: "0"},
	{Name: "min_age_to_force_merge_seconds", Value: "0"},
	{Name: "remove_empty_parts", Value: "0"},
	{Name: "finished_mutations_to_keep", Value: "0"}, // All of them.
	{Name: "number_of_free_entries_in_pool_to_execute_mutation", Value: "0"},
	{Name: "parts_to_throw_insert", Value: "1000000"},
	{Name: "parts_to_delay_insert", Value: "1000000"},
	{Name: "max_parts_in_total", Value: "1000000"},
	{Name: "max_avg_part_size_for_too_many_parts", Value: "0"},
	{Name: "max_delay_to_insert", Value: slowDownSeconds},
	{Name: "min_delay_to_insert_ms", Value: slowDownSeconds + "000"},
}

// newScratch makes the table under a name, with the parts that fill, if any, puts into its folder.
func newScratch(ctx context.Context, e *engine.Engine, def *storev1.Table, name string, fill func(dir string) error) (*scratch, error) {
	s := &scratch{engine: e, def: def, name: name}
	if err := s.attach(ctx, fill); err != nil {
		return nil, err
	}
	return s, nil
}

// attach creates the table in a database of its own. After an error nothing is left to drop.
func (s *scratch) attach(ctx context.Context, fill func(dir string) error) (err error) {
	if s.database, s.drop, err = s.engine.NewScratch(ctx); err != nil {
		return err
	}
	id := uuid.NewString()
	s.dir = filepath.Join(s.engine.Dir(), "data", "store", id[:3], id)
	if fill != nil {
		err = fill(s.dir)
	}
	if err == nil {
		err = s.engine.Exec(context.WithoutCancel(ctx), fmt.Sprintf("ATTACH TABLE %s UUID '%s' %s", s.table(), id, s.definition()))
	}
	if err != nil {
		s.drop()
		_ = os.RemoveAll(s.dir)
	}
	return err
}

func (s *scratch) definition() string {
	switch {
	case s.hashing:
		return schema.Physical(s.def, append(slices.Clip(scratchSettings), hashingSetting)...)
	case model.KindOf(s.def).Stores():
		return schema.Physical(s.def, scratchSettings...)
	}
	return "(" + s.def.Schema.Elements + ") ENGINE = Null"
}

func (s *scratch) table() string { return sqltext.Name(s.database, s.name) }

// slowDown makes the engine pause before each further block, or lets it run freely again.
func (s *scratch) slowDown(ctx context.Context, on bool) error {
	if !model.KindOf(s.def).Stores() && !s.hashing {
		return nil
	}
	parts := "1000000"
	if on {
		parts = "1"
	}
	return s.engine.Exec(ctx, "ALTER TABLE "+s.table()+" MODIFY SETTING parts_to_delay_insert = "+parts)
}

// StoredColumns returns the columns of a table whose values are in its parts.
func StoredColumns(def *storev1.Table) []*storev1.Column {
	return slices.DeleteFunc(slices.Clone(def.Columns), func(c *storev1.Column) bool {
		return c.DefaultKind == "ALIAS" || c.DefaultKind == "EPHEMERAL"
	})
}
