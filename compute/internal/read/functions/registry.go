// Package functions knows which functions a query can call: the engine's own, and the catalog's SQL functions, which it gives the engine.
package functions

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/plan/stage"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// Registry is the functions of one engine. It is safe for concurrent use.
type Registry struct {
	engine *engine.Engine
	// builtin is the engine's own functions.
	builtin stage.Functions
	// all is builtin together with the SQL functions.
	all atomic.Pointer[stage.Functions]
	// synced is the records whose SQL functions the engine has, or nil at first.
	synced atomic.Pointer[meta.Records]

	// mu lets one Sync at a time change the engine.
	mu      sync.Mutex
	lambdas map[string]string // the body of each SQL function in the engine, by name
}

// Load asks an engine for its own functions. An alias gets the name of what it stands for.
func Load(ctx context.Context, e *engine.Engine) (*Registry, error) {
	rows, err := engine.Select[struct {
		Name      string `ch:"name"`
		Proper    string `ch:"proper"`
		Aggregate bool   `ch:"aggregate"`
		Volatile  bool   `ch:"volatile"`
	}](ctx, e, `SELECT name, if(alias_to = '', name, alias_to) AS proper, toBool(is_aggregate) AS aggregate,
		toBool(NOT is_aggregate AND NOT ifNull(deterministic, 0)) AS volatile
		FROM system.functions ORDER BY alias_to != ''`)
	if err != nil {
		return nil, err
	}
	all := stage.Functions{Builtin: map[string]stage.Function{}, Volatile: map[string]bool{}}
	for _, row := range rows {
		name := strings.ToLower(row.Name)
		f, isAlias := all.Builtin[strings.ToLower(row.Proper)]
		if !isAlias {
			f = stage.Function{Name: row.Proper, Aggregate: row.Aggregate}
		}
		all.Builtin[name] = f
		if row.Volatile {
			all.Volatile[name] = true
		}
	}
	r := &Registry{engine: e, builtin: all}
	r.all.Store(&all)
	return r, nil
}

// All describes every function, as of the last Sync. The caller must not change it.
func (r *Registry) All() *stage.Functions { return r.all.Load() }

// Synced returns the records whose SQL functions the engine has, or nil before the first Sync.
func (r *Registry) Synced() *meta.Records { return r.synced.Load() }

// Deterministic reports whether SQL calls only functions that give the same answer each time.
func (r *Registry) Deterministic(sql string) bool { return !calls(sql, r.All().Volatile) }

// Sync gives the engine the SQL functions of these records, unless it has those of newer ones. If it has nothing to do, it takes no lock.
func (r *Registry) Sync(ctx context.Context, records *meta.Records) error {
	if r.has(records) {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.has(records) {
		return nil
	}
	lambdas := map[string]string{}
	for name, function := range records.Functions {
		lambdas[name] = function.Lambda
	}
	statements := changes(r.lambdas, lambdas)
	if len(statements) > 0 {
		all := r.builtin
		all.Defined, all.Volatile = lambdas, withCallers(all.Volatile, records.Functions)
		r.all.Store(&all)
	}
	if err := r.engine.Exec(context.WithoutCancel(ctx), statements...); err != nil {
		return err
	}
	r.lambdas = lambdas
	r.synced.Store(records)
	return nil
}

func (r *Registry) has(records *meta.Records) bool {
	synced := r.synced.Load()
	return synced != nil && synced.Version >= records.Version
}

// changes returns the statements that turn one set of SQL functions into another. Both have bodies by name.
func changes(from, to map[string]string) (statements []string) {
	for name, lambda := range to {
		if from[name] != lambda {
			statements = append(statements, "CREATE OR REPLACE FUNCTION "+sqltext.Name(name)+" AS "+lambda)
		}
	}
	for name := range from {
		if to[name] == "" {
			statements = append(statements, "DROP FUNCTION IF EXISTS "+sqltext.Name(name))
		}
	}
	return statements
}
