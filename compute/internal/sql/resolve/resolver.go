// Package resolve binds a parsed statement's names to a version of the catalog, and renders it with the engine's names for them.
// A name that it does not know as a table is left for the engine to judge.
package resolve

import (
	"cmp"
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
)

// Resolver binds statements to versions of the catalog. It has what comes with an engine, and is safe for concurrent use.
type Resolver struct {
	Parser *parse.Parser
	// Views are the engine's own, those of information_schema.
	Views []*meta.Table
}

// Analyze finds what a statement reads, and refuses what its caller has no grant for.
func (r *Resolver) Analyze(ctx context.Context, s *Statement, catalog Catalog) (*Query, error) {
	if err := s.Caller.NeedIdentity(); err != nil {
		return nil, err
	}
	q := r.newQuery(ctx, s, catalog)
	err := q.analyze()
	if err := cmp.Or(q.shapes.failure, err); err != nil {
		return nil, err
	}
	if q.parses && !s.Caller.IsDefault() {
		q.Statement = s.WithoutExpressions()
		if q.SQL != s.SQL {
			return r.Analyze(ctx, q.Statement, catalog)
		}
	}
	return q, nil
}

// AnalyzeFeed is Analyze for the query of a materialized view, in which its source means the inserted rows.
func (r *Resolver) AnalyzeFeed(ctx context.Context, view, source *meta.Table, inserter auth.Principal, catalog Catalog) (*Query, error) {
	outer := r.newQuery(ctx, &Statement{Caller: inserter}, catalog)
	q, err := outer.feed(view, source)
	if err := cmp.Or(outer.shapes.failure, err); err != nil {
		return nil, err
	}
	return q, nil
}

// newQuery returns an outermost query that has not been analyzed.
func (r *Resolver) newQuery(ctx context.Context, s *Statement, catalog Catalog) *Query {
	budget := maxViews
	find := func(text parse.Statement) (parse.Shape, error) { return r.Parser.Shape(ctx, text, s.Settings) }
	return &Query{
		Statement: s, text: s.Tokens(), catalog: catalog, current: s.Database, user: s.Caller, budget: &budget, cluster: &namedCluster{},
		shapes: &shapeFinder{find: find},
	}
}

// shapeFinder parses a statement and the views that it reads.
type shapeFinder struct {
	find func(parse.Statement) (parse.Shape, error)
	// failure is the first error. It is kept here, since the errors of a name that may be no table are passed over.
	failure error
}

func (f *shapeFinder) shapeOf(s parse.Statement) (parse.Shape, error) {
	shape, err := f.find(s)
	f.failure = cmp.Or(f.failure, err)
	return shape, err
}
