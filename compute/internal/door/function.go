package door

import (
	"context"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/functions"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// definitionWords look like functions in a table's definition, where the engine would expand a user's of that name.
var definitionWords = []string{
	"disk", "codec", "statistics", "minmax", "set", "bloom_filter", "ngrambf_v1", "tokenbf_v1", "sparse_grams", "text", "vector_similarity",
	"basic", "countmin", "tdigest", "regexp", "headers",
}

const builtInNames = "SELECT name FROM system.functions WHERE origin = 'System' UNION ALL SELECT name FROM system.table_functions " +
	"UNION ALL SELECT name FROM system.table_engines UNION ALL SELECT name FROM system.data_type_families UNION ALL SELECT name FROM system.codecs"

func (c *call) createFunction(ctx context.Context, replace bool) error {
	if err := c.Caller.Need(auth.CreateFunction, "", ""); err != nil {
		return err
	}
	cur, err := c.formatted(ctx, "FUNCTION")
	if err != nil {
		return err
	}
	ifNotExists := cur.Accept("IF", "NOT", "EXISTS")
	name, _ := cur.Name()
	if parse.SkipCluster(cur); !cur.Accept("AS") {
		return parse.ErrUnknownForm
	}
	switch records := c.Head.Records; {
	case records.Functions[name] == nil:
	case !replace:
		return c.done(cherr.New(cherr.FunctionExists, "The function '%s' already exists", name), when(ifNotExists, cherr.FunctionExists)...)
	default:
		err := c.Caller.Need(auth.DropFunction, "", "")
		if err == nil && records.Functions[name].Lambda != cur.Rest() {
			err = c.checkUncalled(name)
		}
		if err != nil {
			return err
		}
	}
	f := &storev1.Function{Name: name, Lambda: cur.Rest()}
	if err := c.checkFunction(ctx, f); err != nil {
		return err
	}
	return c.done(c.Meta.Commit(ctx, c.Head, c.Head.Records.PutFunction(name, f)))
}

// checkFunction makes sure that every engine will take a function, and that it hides nothing of theirs.
func (c *call) checkFunction(ctx context.Context, f *storev1.Function) error {
	if f.Name == "" || "f"+f.Name != sqltext.BareName("f"+f.Name) || len(f.Name) > 128 {
		return cherr.New(cherr.BadArguments, "A function's name must be one word of up to 128 letters, digits and underscores")
	}
	if err := resolve.CheckBody(f.Lambda); err != nil {
		return err
	}
	taken, err := engine.One(engine.Select[uint64](ctx, c.Engine,
		"SELECT count() FROM ("+builtInNames+") WHERE lower(name) = lower("+sqltext.Quote(f.Name)+")"))
	if err != nil {
		return err
	}
	if taken > 0 || slices.Contains(definitionWords, strings.ToLower(f.Name)) {
		return cherr.New(cherr.FunctionExists, "The function '%s' already exists", f.Name)
	}
	t := sqltext.Parse(f.Lambda)
	for i := range t.Len() {
		if t.At(i).IsName() && t.At(i).Value() == f.Name && t.At(i+1).Is("(") {
			return cherr.New(cherr.BadArguments, "Function %s cannot call itself", f.Name)
		}
	}
	trial := engine.Prefix + "f_" + layout.NewID()
	return c.Engine.Exec(context.WithoutCancel(ctx), "CREATE FUNCTION "+trial+" AS "+f.Lambda, "DROP FUNCTION "+trial)
}

func (c *call) dropFunction(ctx context.Context, cur *sqltext.Cursor) error {
	ifExists := cur.Accept("IF", "EXISTS")
	name, ok := cur.Name()
	if !ok || !endOfDrop(cur) {
		return parse.ErrUnknownForm
	}
	if err := c.Caller.Need(auth.DropFunction, "", ""); err != nil {
		return err
	}
	if c.Head.Records.Functions[name] == nil {
		return c.done(cherr.New(cherr.UnknownFunction, "User-defined function '%s' doesn't exist", name), when(ifExists, cherr.UnknownFunction)...)
	}
	if err := c.checkUncalled(name); err != nil {
		return err
	}
	return c.done(c.Meta.Commit(ctx, c.Head, c.Head.Records.PutFunction(name, nil)))
}

// checkUncalled keeps a function as it is while a view calls it. One server copies the body into the view.
func (c *call) checkUncalled(function string) error {
	t := functions.Caller(c.Head, function)
	if t == nil {
		return nil
	}
	caller := "a view"
	if c.Caller.Need(auth.Show, t.Def.Database, t.Def.Name) == nil {
		caller = t.Def.Database + "." + t.Def.Name
	}
	return cherr.New(cherr.HasDependents, "Function %s cannot be changed or dropped while %s calls it", function, caller)
}
