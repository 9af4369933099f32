package resolve

import "github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"

// Splice is a range of tokens that the engine must get in another form: Before, the engine's name for Database if that is set, and With.
type Splice struct {
	sqltext.Edit
	Database, Before string
	// Qualifies says that it is the database in database.table.column, and Target that it is the table that an INSERT fills.
	Qualifies, Target bool
}

// Splices returns all that Render changes, for a caller that renders the text piece by piece.
func (q *Query) Splices() (splices []Splice) {
	for _, e := range q.edits {
		splices = append(splices, Splice{Edit: e})
	}
	for _, h := range q.holes {
		splices = append(splices, Splice{Edit: h.Edit, Database: h.database, Before: h.before, Qualifies: h.qualifies})
	}
	if q.target.To > 0 {
		splices = append(splices, Splice{Edit: q.target, Target: true})
	}
	return splices
}

// place is a reference to a source: the source's database and name, and where the reference ends.
type place struct {
	database, name string
	end            int
}

func (q *Query) notePlace(token int, p place) {
	if q.places == nil {
		q.places = map[int]place{}
	}
	q.places[token] = p
}

// SourceAt returns the source that a reference may name, and where that name ends. A common table expression may have the name too.
func (q *Query) SourceAt(token int) (_ Source, end int, ok bool) {
	if p, found := q.places[token]; found {
		for _, s := range q.Sources {
			if s.Database == p.database && s.Name == p.name {
				return s, p.end, true
			}
		}
	}
	return Source{}, 0, false
}
