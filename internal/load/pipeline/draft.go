package pipeline

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// Draft is the part of a plan that a person may edit. Its types and expressions are SQL.
type Draft struct {
	Format    string   `json:"format"`
	Delimiter string   `json:"delimiter"`
	DateOrder string   `json:"dateOrder"`
	Decimal   string   `json:"decimal"`
	Columns   []Column `json:"columns"`
	// Time and the first of Dimensions are the sorting key. A rollup groups by both, and aggregates Measures.
	Time       string   `json:"time"`
	Dimensions []string `json:"dimensions"`
	Measures   []string `json:"measures"`
}

// Draft returns what Revise takes.
func (p *Plan) Draft() Draft {
	s := p.schema
	d := Draft{
		Format: s.format.name, DateOrder: s.format.DateOrder, Decimal: s.format.Decimal,
		Columns: s.columns, Time: s.time, Dimensions: append([]string{}, s.dimensions...), Measures: append([]string{}, s.measures...),
	}
	if s.format.Delimiter != 0 {
		d.Delimiter = string(rune(s.format.Delimiter))
	}
	return d
}

// Revise returns the plan for an edited draft, without sampling again.
func Revise(req Request, d Draft) (*Plan, error) {
	s := schema{format: format{name: d.Format}, time: d.Time, dimensions: d.Dimensions, measures: d.Measures}
	s.format.DateOrder, s.format.Decimal = d.DateOrder, d.Decimal
	if d.Delimiter != "" {
		s.format.Delimiter = d.Delimiter[0]
	}
	if err := s.format.Check(); err != nil {
		return nil, err
	}
	for _, c := range d.Columns {
		switch {
		case c.Name == "":
			return nil, errors.New("a column has no name")
		case s.index(c.Name) >= 0:
			return nil, fmt.Errorf("two columns are named %s", c.Name)
		case c.Read != "" && slices.ContainsFunc(s.columns, func(o Column) bool { return o.Read != "" && o.field() == c.field() }):
			return nil, fmt.Errorf("two columns read the field %s", c.field())
		case c.Stored == "" && (c.Read == "" || c.Expression != ""):
			return nil, fmt.Errorf("column %s needs a type to be stored as", c.Name)
		case c.Read == "" && c.Expression == "":
			return nil, fmt.Errorf("column %s needs a type to be read as, or an expression", c.Name)
		}
		s.columns = append(s.columns, c)
	}
	switch {
	case !slices.ContainsFunc(s.columns, func(c Column) bool { return c.Read != "" }):
		return nil, errors.New("no column is read from the messages")
	case d.Time == "":
		return nil, errors.New("one column must be the time")
	case req.Rollup < 0 || req.Rollup%time.Second != 0:
		return nil, errors.New("the rollup's period must be a whole number of seconds")
	}
	for _, name := range slices.Concat([]string{d.Time}, d.Dimensions, d.Measures) {
		if i := s.index(name); i < 0 || s.columns[i].Stored == "" {
			return nil, fmt.Errorf("%s is in the key or the rollup, so it must be stored", name)
		}
	}
	p := &Plan{req: req.withDefaults(), schema: s}
	p.noteRollup()
	return p, nil
}
