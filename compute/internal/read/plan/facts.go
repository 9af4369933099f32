package plan

import (
	"fmt"
	"math/bits"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/read/plan/stage"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// Asker has the receiving node's engine answer the planner's questions, with the rights and the parameters of a statement.
type Asker interface {
	// Describe returns the columns of a query.
	Describe(Question) ([]stage.Column, error)
	// Select returns the one column of a query, which has strings.
	Select(Question) ([]string, error)
}

// Question is a query, and the snapshots that must be pinned for it.
type Question struct {
	SQL       string
	Snapshots []*clusterv1.Snapshot
	// Like, if set, is equal for questions that may share an answer for a while.
	Like string
}

// facts implements stage.Facts.
type facts struct{ *cluster }

func (f facts) question(sql stage.SQL, shapeOnly bool) Question {
	pl := &planner{Inputs: *f.Inputs, userDatabases: map[string]string{}}
	pl.ShapeOnly = shapeOnly
	var text, like strings.Builder
	for _, p := range sql {
		name := p.Written
		if name == "" {
			name = f.name(pl, p)
		}
		text.WriteString(name)
		if p.Table != nil && p.Table.Source.Table != nil { // An estimate outlasts commits, until the table has doubled.
			t := p.Table.Source.Table
			_, rows, _ := t.Totals()
			name = fmt.Sprint(t.Def.Id, t.Def.SchemaVersion, bits.Len64(rows), p.Table.Share, len(f.members))
		}
		like.WriteString(name)
	}
	return Question{SQL: text.String(), Snapshots: pl.snapshots, Like: like.String()}
}

func (f facts) Columns(sql stage.SQL) ([]stage.Column, error) {
	return f.Asker.Describe(f.question(sql, true))
}

func (f facts) Values(sql stage.SQL) ([]string, error) {
	q := f.question(sql, false)
	q.Like = ""
	return f.Asker.Select(q)
}

func (f facts) Estimate(sql stage.SQL) ([]string, error) {
	return f.Asker.Select(f.question(sql, false))
}
