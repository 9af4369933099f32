// Package stage cuts a query into stages that several nodes run at once.
//
// A stage is the user's own text of a SELECT, in which each table stands for this node's share of it, for all of it, or for rows that
// other nodes have sent. The planner chooses among those so that the stage's results on all nodes together are the SELECT's. It rewrites
// expressions in one case only: to split a grouping into partial aggregates and their merge.
//
// It does no I/O of its own, and asks Facts what only the engine knows. Whatever it does not know runs on the receiving node.
package stage

import (
	"fmt"
	"slices"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
)

// Inputs is all that decides a query's stages. Nodes have numbers, and the receiving node is 0.
type Inputs struct {
	// Split returns where a table's buckets are, or nil for a table that is read whole.
	Split func(resolve.Source) *Split
	// Workers are the nodes that may be sent rows. Without any, nothing is exchanged or broadcast.
	Workers Nodes
	// MemoryBytes is what the query may take on a node, and CacheBytes the size of a node's cache. 0 is no limit.
	MemoryBytes, CacheBytes uint64
	Now                     time.Time
	Functions               *Functions
	Facts                   Facts
}

// Split is a table whose buckets are on several nodes.
type Split struct {
	Table *meta.Table
	// Owners has the node of each bucket.
	Owners []int
}

// Facts answers the planner's questions. The SQL has no stages in it.
type Facts interface {
	// Columns describes a query's result, under the user's settings. It reads no rows.
	Columns(SQL) ([]Column, error)
	// Values runs a query with one column of strings on the receiving node.
	Values(SQL) ([]string, error)
	// Estimate is Values for an answer that may be a little old.
	Estimate(SQL) ([]string, error)
}

// Column is one of a relation's.
type Column struct{ Name, Type string }

// Nodes is a sorted set of nodes' numbers.
type Nodes []int

func (n Nodes) with(more Nodes) Nodes {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(n, more))))
}

// receiver is the set of just the node that has the query.
var receiver = Nodes{0}

// Plan is a query in stages.
type Plan struct {
	// Statement is what the receiving node runs last. It leads to all the stages.
	Statement SQL
	// Output, if not nil, is the stage whose rows are the result of the statement's query.
	Output *Gather
	// LimitsGroups says that the nodes sort and limit the groups of the result. One server would count them all for its statistics.
	LimitsGroups bool
}

// Obstacle is the error for a query that stays on one node. It completes the sentence "the query uses".
type Obstacle struct{ What string }

func (o *Obstacle) Error() string { return o.What }

func obstacle(format string, args ...any) error { return &Obstacle{fmt.Sprintf(format, args...)} }

// The planner's time grows faster than a query does, so it gives up on one that exceeds these once its views and named queries are
// written out.
const (
	maxQueries = 400
	maxInputs  = 32
	maxItems   = 2000
	maxTokens  = 4 << 20
	maxPieces  = 100_000
)

// planner is what the blocks of one statement share.
type planner struct {
	Inputs
	// root is the statement, which alone has parameters.
	root    *resolve.Query
	changes settings.Changes
	// zoned says that session_timezone is set, and hasScalars that a subquery is used as a value.
	zoned, hasScalars bool
	// queries and tokens count what has been built.
	queries, tokens int
	// reason is the first thing that kept a block from running on the nodes.
	reason string
}

// Make plans a statement. Any error means that it should run on one node. That is an *Obstacle, or else an error of Facts.
func Make(in Inputs, q *resolve.Query) (Plan, error) {
	p := &planner{Inputs: in, root: q}
	doc, err := p.newDocument(q)
	if err != nil {
		return Plan{}, err
	}
	span := doc.QuerySpan()
	root, err := p.buildDocument(doc, span, nil)
	if err != nil {
		return Plan{}, err
	}
	if !root.large {
		return Plan{}, obstacle("%s", p.why())
	}
	root.outermost = true
	result, err := root.plan(nil)
	if err != nil {
		return Plan{}, err
	}
	plan := Plan{LimitsGroups: result.limitsGroups}
	if result.shared() {
		result.keepsZones = root.shownAsIs()
		g, err := result.gather(nil)
		if err != nil {
			return Plan{}, err
		}
		if result.sql = readColumns(result.columns, g); p.changes.With(settings.OfResult) == "" {
			plan.Output = g.Gather
		}
	}
	before, after := parse.Span{To: span.From}, parse.Span{From: span.To, To: doc.Len()}
	plan.Statement = join(doc.render(before, nil), " ", result.sql, " ", doc.render(after, nil))
	if !plan.Statement.isSpread() {
		return Plan{}, obstacle("%s", p.why())
	}
	return plan, nil
}

// note keeps the first reason for work that stays on the receiving node.
func (p *planner) note(reason string) {
	if p.reason == "" {
		p.reason = reason
	}
}

func (p *planner) why() string {
	if p.reason == "" {
		return "only rows that this node has"
	}
	return p.reason
}

// changed reports whether a setting has another value than its default anywhere in the statement, or in a view that it reads.
func (p *planner) changed(name string) bool {
	return slices.ContainsFunc(p.changes, func(s parse.Setting) bool { return s.Name == name })
}
