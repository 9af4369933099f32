package exec

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// functions is the catalog's SQL functions, as far as the engine has them.
type functions struct {
	// records are those that they are from, or nil at first.
	records atomic.Pointer[meta.Records]
	// all describes them together with the engine's own.
	all atomic.Pointer[resolve.Functions]

	mu      sync.Mutex
	lambdas map[string]string // by name
}

func (r *Runner) volatile() map[string]bool { return r.functions.all.Load().Volatile }

// Deterministic reports whether SQL calls only functions that give the same answer each time.
func (r *Runner) Deterministic(sql string) bool { return !calls(sql, r.volatile()) }

// Caller returns a view or a dictionary whose query calls a SQL function, directly or not, or else nil.
func Caller(head *meta.Head, function string) *meta.Table {
	set := withCallers(map[string]bool{strings.ToLower(function): true}, head.Records.Functions)
	for _, t := range head.All() {
		if calls(t.Def.View.GetQuery()+"\n"+t.Def.View.GetDictionary().GetClauses(), set) {
			return t
		}
	}
	return nil
}

func calls(sql string, functions map[string]bool) bool {
	t := sqltext.Parse(sql)
	for i := range t.Len() {
		if t.At(i+1).Is("(") && functions[strings.ToLower(t.At(i).Value())] {
			return true
		}
	}
	return false
}

// syncFunctions gives the engine the SQL functions of the newest version that the node knows.
func (r *Runner) syncFunctions(ctx context.Context) error {
	f, records := &r.functions, r.Meta.Known().Records
	if f.upTo(records) {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.upTo(records) {
		return nil
	}
	var statements []string
	lambdas := map[string]string{}
	for name, function := range records.Functions {
		if lambdas[name] = function.Lambda; f.lambdas[name] != function.Lambda {
			statements = append(statements, "CREATE OR REPLACE FUNCTION "+sqltext.Name(name)+" AS "+function.Lambda)
		}
	}
	for name := range f.lambdas {
		if lambdas[name] == "" {
			statements = append(statements, "DROP FUNCTION IF EXISTS "+sqltext.Name(name))
		}
	}
	if len(statements) > 0 {
		all := r.builtin.functions
		all.Defined, all.Volatile = lambdas, withCallers(all.Volatile, records.Functions)
		f.all.Store(&all)
	}
	if err := r.Engine.Exec(context.WithoutCancel(ctx), statements...); err != nil {
		return err
	}
	f.lambdas = lambdas
	f.records.Store(records)
	return nil
}

func (f *functions) upTo(records *meta.Records) bool {
	synced := f.records.Load()
	return synced != nil && synced.Version >= records.Version
}

// functionsMark begins the definition of a view or a dictionary that calls SQL functions.
const functionsMark = "/* functions"

// markFunctions returns a comment with the version of each SQL function that a definition calls. The engine copies
// their bodies into it, so its snapshot needs another name once one of them changes.
func (pl planner) markFunctions(sql string) string {
	if pl.functions == nil {
		return ""
	}
	mark := ""
	for _, name := range pl.functions.Called(sql) {
		mark += fmt.Sprint(" ", pl.functions.FunctionVersion(name))
	}
	if mark == "" {
		return ""
	}
	return functionsMark + mark + " */ "
}

// catchUpFunctions gives the engine bodies no older than those that another node has named these snapshots by.
func (r *Runner) catchUpFunctions(ctx context.Context, snapshots []*clusterv1.Snapshot) error {
	marked := func(d *clusterv1.Derived) bool { return strings.HasPrefix(d.Definition, functionsMark) }
	if !slices.ContainsFunc(snapshots, func(s *clusterv1.Snapshot) bool { return slices.ContainsFunc(s.Derived, marked) }) {
		return nil
	}
	if _, err := r.Meta.Current(ctx); err != nil {
		return err
	}
	return r.syncFunctions(ctx)
}

// withCallers returns a set of functions, and those that call any of them, directly or not.
func withCallers(set map[string]bool, defined map[string]*storev1.Function) map[string]bool {
	set = maps.Clone(set)
	for before := -1; before != len(set); {
		before = len(set)
		for name, f := range defined {
			if calls(f.Lambda, set) {
				set[strings.ToLower(name)] = true
			}
		}
	}
	return set
}
