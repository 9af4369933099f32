package door

import (
	"cmp"
	"context"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func (c *call) drop(ctx context.Context) error {
	cur := c.Cursor()
	cur.Accept("DROP")
	if cur.Accept("SNAPSHOT") {
		return c.dropSnapshot(ctx, cur)
	}
	if cur.Accept("PUBLICATION") {
		return c.done(c.dropPublication(ctx, cur))
	}
	if cur.Accept("FUNCTION") {
		return c.dropFunction(ctx, cur)
	}
	database, temporary := cur.Accept("DATABASE"), false
	var kind schema.Kind
	if !database {
		temporary = cur.Accept("TEMPORARY")
		if kind = readKind(cur); kind == "" || kind == schema.MaterializedView {
			return parse.ErrUnknownForm
		}
	}
	ifExists, ifEmpty := cur.Accept("IF", "EXISTS"), cur.Accept("IF", "EMPTY")
	ignored := when(ifExists, cherr.UnknownDatabase, cherr.UnknownTable)
	if database {
		name, ok := cur.Name()
		if !ok || !endOfDrop(cur) {
			return parse.ErrUnknownForm
		}
		return c.done(c.dropDatabase(ctx, name, ifEmpty), ignored...)
	}
	var ops []*storev1.Op
	var missing error
	named, needed := map[string]bool{}, c.dictionarySources()
	for more := true; more; more = cur.Accept(",") {
		database, name, ok := c.TableName(cur)
		if !ok {
			return parse.ErrUnknownForm
		}
		if table, err := c.droppable(kind, temporary, database, name, needed); err == nil {
			if !named[table.Def.Id] {
				ops, named[table.Def.Id] = append(ops, dropTable(table.Def, ifEmpty)), true
			}
		} else if !cherr.Has(err, ignored...) {
			missing = err
		}
	}
	if !endOfDrop(cur) {
		return parse.ErrUnknownForm
	}
	if missing != nil || len(ops) == 0 {
		return c.done(missing)
	}
	return c.done(c.commitViews(ctx, ops...))
}

// droppable returns the table that DROP of a kind means, if the user may drop it.
func (c *call) droppable(kind schema.Kind, temporary bool, database, name string, needed map[[2]string]bool) (*meta.Table, error) {
	if database == model.DeadLetterDatabase {
		return nil, cherr.New(cherr.AccessDenied, "system.dead_letter_queue cannot be dropped; TRUNCATE empties it")
	}
	if err := checkTemporary(temporary, database, name); err != nil {
		return nil, err
	}
	actual := kind
	if t := c.Head.Table(database, name); t != nil {
		actual = schema.KindOf(t.Def)
	}
	t, err := c.Table(privileges[actual].drop, database, name)
	if err != nil {
		return nil, err
	}
	if err := checkKind(t.Def, kind); err != nil {
		return nil, err
	}
	if needed[[2]string{database, name}] && !c.Settings.Off("check_table_dependencies") {
		return nil, cherr.New(cherr.HasDependents, "Cannot drop %s.%s, because a dictionary depends on it", database, name)
	}
	return t, c.checkDropSize(t)
}

// dictionarySources returns the databases and names of the tables that dictionaries are filled from.
func (c *call) dictionarySources() map[[2]string]bool {
	sources := map[[2]string]bool{}
	for t := range c.Head.Unordered() {
		if source := t.Def.View.GetDictionary().GetTable(); source != nil && !t.Def.Detached {
			sources[[2]string{source.Database, source.Name}] = true
		}
	}
	return sources
}

// checkDropSize applies max_table_size_to_drop, which has no limit unless it is set.
func (c *call) checkDropSize(t *meta.Table) error {
	limit := c.Settings.Uint("max_table_size_to_drop", 0)
	if _, _, bytes := t.Totals(); limit > 0 && bytes > limit {
		return cherr.New(cherr.TooLargeToDrop, "Table %s.%s was not dropped: its %d bytes are more than max_table_size_to_drop", t.Def.Database, t.Def.Name, bytes)
	}
	return nil
}

// checkTemporary keeps a statement that says TEMPORARY from another table of that name.
func checkTemporary(temporary bool, database, name string) error {
	if temporary && !model.IsTemporary(database) {
		return cherr.New(cherr.UnknownTable, "Temporary table %s doesn't exist", name)
	}
	return nil
}

// checkKind keeps a statement that says VIEW or DICTIONARY from anything else. TABLE stands for any kind.
func checkKind(def *storev1.Table, kind schema.Kind) error {
	if kind != schema.Table && !strings.HasSuffix(string(schema.KindOf(def)), string(kind)) {
		return cherr.New(cherr.IncorrectQuery, "Table %s.%s is not a %s", def.Database, def.Name, strings.ToLower(string(kind)))
	}
	return nil
}

func dropTable(def *storev1.Table, ifEmpty bool) *storev1.Op {
	return &storev1.Op{Kind: &storev1.Op_DropTable{DropTable: &storev1.DropTable{TableId: def.Id, IfEmpty: ifEmpty}}}
}

func endOfDrop(cur *sqltext.Cursor) bool {
	parse.SkipCluster(cur)
	_ = cur.Accept("SYNC") || cur.Accept("NO", "DELAY")
	return parse.AtEnd(cur)
}

func (c *call) dropDatabase(ctx context.Context, name string, ifEmpty bool) error {
	if resolve.IsBuiltIn(name) || name == "default" {
		return cherr.New(cherr.AccessDenied, "Database %s cannot be dropped", name)
	}
	if err := cmp.Or(c.Caller.Need(auth.DropDatabase|auth.DropTable|auth.DropView|auth.DropDictionary, name, ""), c.Head.NeedDatabase(name)); err != nil {
		return err
	}
	for _, t := range c.Head.All() {
		if err := c.checkDropSize(t); err != nil && t.Def.Database == name {
			return err
		}
	}
	return c.Meta.Commit(ctx, c.Head, &storev1.Op{Kind: &storev1.Op_DropDatabase{DropDatabase: &storev1.DropDatabase{Name: name, IfEmpty: ifEmpty}}})
}
