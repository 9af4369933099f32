package ddl

import (
	"context"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/functions"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Functions handles CREATE and DROP FUNCTION.
type Functions struct {
	Engine *engine.Engine
	Meta   *meta.Client
}

// definitionWords look like functions in a table's definition, where the engine would expand a user's function of that name.
var definitionWords = []string{
	"disk", "codec", "statistics", "minmax", "set", "bloom_filter", "ngrambf_v1", "tokenbf_v1", "sparse_grams", "text", "vector_similarity",
	"basic", "countmin", "tdigest", "regexp", "headers",
}

// builtInNames selects the names of everything in the engine that is written like a call.
const builtInNames = "SELECT name FROM system.functions WHERE origin = 'System' UNION ALL SELECT name FROM system.table_functions " +
	"UNION ALL SELECT name FROM system.table_engines UNION ALL SELECT name FROM system.data_type_families " +
	"UNION ALL SELECT name FROM system.codecs"

// Create handles CREATE [OR REPLACE] FUNCTION.
func (h Functions) Create(ctx context.Context, req command.Request) (command.Result, error) {
	if err := req.Caller.Need(auth.CreateFunction, "", ""); err != nil {
		return command.Result{}, err
	}
	cur, err := command.Formatted(ctx, h.Engine, req.SQL, "FUNCTION")
	if err != nil {
		return command.Result{}, err
	}
	f, err := planFunction(req.Scope, cur)
	if f == nil {
		return command.Result{}, err
	}
	if err := h.try(ctx, f); err != nil {
		return command.Result{}, err
	}
	return command.Result{}, h.Meta.Commit(ctx, req.Head, req.Head.Records.PutFunction(f.Name, f))
}

// planFunction returns the function that a statement defines, or nil if there is nothing to do. cur has the statement as the engine
// formats it, and is after the keyword FUNCTION.
func planFunction(sc scope.Scope, cur *sqltext.Cursor) (*storev1.Function, error) {
	replace := cur.At(cur.Pos - 2).Is("REPLACE")
	ifNotExists := cur.Accept("IF", "NOT", "EXISTS")
	name, _ := cur.Name()
	parse.SkipCluster(cur)
	if !cur.Accept("AS") {
		return nil, parse.ErrUnknownForm
	}
	f := &storev1.Function{Name: name, Lambda: cur.Rest()}
	if old := sc.Head.Records.Functions[name]; old != nil {
		if !replace {
			return nil, command.IgnoreIf(ifNotExists, errFunctionExists(name), cherr.FunctionExists)
		}
		err := sc.Caller.Need(auth.DropFunction, "", "")
		if err == nil && old.Lambda != f.Lambda {
			err = checkUncalled(sc, name)
		}
		if err != nil {
			return nil, err
		}
	}
	if name == "" || "f"+name != sqltext.BareName("f"+name) || len(name) > 128 {
		return nil, cherr.New(cherr.BadArguments, "A function's name must be one word of up to 128 letters, digits and underscores")
	}
	if err := resolve.CheckBody(f.Lambda); err != nil {
		return nil, err
	}
	if slices.Contains(definitionWords, strings.ToLower(name)) {
		return nil, errFunctionExists(name)
	}
	return f, nil
}

func errFunctionExists(name string) error {
	return cherr.New(cherr.FunctionExists, "The function '%s' already exists", name)
}

// try makes sure that every engine will take a function, and that it hides nothing of theirs.
func (h Functions) try(ctx context.Context, f *storev1.Function) error {
	taken, err := engine.One(engine.Select[uint64](ctx, h.Engine,
		"SELECT count() FROM ("+builtInNames+") WHERE lower(name) = lower("+sqltext.Quote(f.Name)+")"))
	switch {
	case err != nil:
		return err
	case taken > 0:
		return errFunctionExists(f.Name)
	case callsItself(f): // The engine cannot tell, since the trial has another name.
		return cherr.New(cherr.BadArguments, "Function %s cannot call itself", f.Name)
	}
	trial := engine.Prefix + "f_" + layout.NewID()
	return h.Engine.Exec(context.WithoutCancel(ctx), "CREATE FUNCTION "+trial+" AS "+f.Lambda, "DROP FUNCTION "+trial)
}

func callsItself(f *storev1.Function) bool {
	t := sqltext.Parse(f.Lambda)
	for i := range t.Len() {
		if t.At(i).IsName() && t.At(i).Value() == f.Name && t.At(i+1).Is("(") {
			return true
		}
	}
	return false
}

// Drop handles DROP FUNCTION.
func (h Functions) Drop(ctx context.Context, req command.Request) (command.Result, error) {
	step, err := planDropFunction(req.Scope)
	if step == nil {
		return command.Result{}, err
	}
	return command.Result{}, h.Meta.Commit(ctx, req.Head, step)
}

// planDropFunction returns the step that drops a function, or nil if there is nothing to do.
func planDropFunction(sc scope.Scope) (*storev1.Op, error) {
	cur := sc.Cursor()
	cur.Accept("DROP", "FUNCTION")
	ifExists := cur.Accept("IF", "EXISTS")
	name, ok := cur.Name()
	if !ok || !parse.AtEndOfDrop(cur) {
		return nil, parse.ErrUnknownForm
	}
	if err := sc.Caller.Need(auth.DropFunction, "", ""); err != nil {
		return nil, err
	}
	switch missing := sc.Head.Records.Functions[name] == nil; {
	case missing && ifExists:
		return nil, nil
	case missing:
		return nil, cherr.New(cherr.UnknownFunction, "User-defined function '%s' doesn't exist", name)
	}
	if err := checkUncalled(sc, name); err != nil {
		return nil, err
	}
	return sc.Head.Records.PutFunction(name, nil), nil
}

// checkUncalled keeps a function as it is while a view calls it, since one server would have copied its body into the view.
func checkUncalled(sc scope.Scope, function string) error {
	t := functions.Caller(sc.Head, function)
	if t == nil {
		return nil
	}
	caller := "a view"
	if sc.Caller.Need(auth.Show, t.Def.Database, t.Def.Name) == nil {
		caller = t.Def.Database + "." + t.Def.Name
	}
	return cherr.New(cherr.HasDependents, "Function %s cannot be changed or dropped while %s calls it", function, caller)
}
