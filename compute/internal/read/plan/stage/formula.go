package stage

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// formula is an expression with its aliases written out and a gap for each column, so that it can be computed in another stage.
type formula []term

// term is a piece of text, or else a column.
type term struct {
	Piece
	column *columnID
}

// maxTerms bounds a formula, since aliases that use each other can double its size each time.
const maxTerms = 10_000

// formulaOf returns nil unless an expression depends on nothing but one row of the block's sources.
func (b *block) formulaOf(s parse.Span) formula {
	w := formulaWriter{open: map[int]bool{}}
	if s, _ = b.doc.CutAlias(b.doc.Unbracketed(s)); s.Empty() || !w.write(b, b.doc.Unbracketed(s), true) {
		return nil
	}
	return w.formula
}

type formulaWriter struct {
	formula formula
	// open has the aliases that are being written out, by their first tokens.
	open  map[int]bool
	steps int
}

func (w *formulaWriter) text(text string) {
	if text != "" {
		w.formula = append(w.formula, term{Piece: Piece{Text: text}})
	}
}

// write adds an expression of a block. One of a block further out must have no columns.
func (w *formulaWriter) write(b *block, s parse.Span, columns bool) bool {
	d, copied := b.doc, s.From
	gap := func(from, to int) {
		if from > copied {
			w.text(d.Slice(copied, from) + " ")
		}
		copied = to
	}
	for i := s.From; i < s.To; i = max(i+1, copied) {
		_, isNested := b.nested[i]
		splice, spliced := d.editAt(i, s, nil)
		switch {
		case isNested, b.rowBound[i], d.Alias(i), b.stars[i], d.Function(i) && b.inheritsFrom(d.At(i).Value()) != nil:
			return false
		case spliced:
			gap(i, splice.to)
			for _, p := range splice.with {
				w.formula = append(w.formula, term{Piece: p})
			}
		case b.inert[i]: // A column of the same name may come to stand inside the lambda.
			gap(i, i+1)
			w.text(sqltext.Name(engine.Prefix + d.At(i).Value()))
		case b.startsValue(i):
			if !columns && b.aliases[d.At(i).Value()].expression.Empty() && b.inheritsFrom(d.At(i).Value()) == nil {
				return false
			}
			m := b.resolve(i)
			gap(i, m.end)
			if !w.name(b, m, columns) {
				return false
			}
		default:
			continue
		}
		if copied < s.To && !strings.HasPrefix(d.At(copied).Text, ".") && len(w.formula) > 0 {
			w.text(" ")
		}
	}
	w.text(d.Slice(copied, s.To))
	return true
}

func (w *formulaWriter) name(b *block, m meaning, columns bool) bool {
	w.steps++
	switch {
	case w.steps > maxTerms:
		return false
	case m.column != nil:
		w.formula = append(w.formula, term{column: m.column})
		return columns
	case m.alias == nil, w.open[m.alias.definition.From], m.owner != b && m.owner.sensitiveIn(m.alias.expression):
		return false
	}
	w.open[m.alias.definition.From] = true
	defer delete(w.open, m.alias.definition.From)
	start := len(w.formula)
	if !w.write(m.owner, m.owner.doc.Unbracketed(m.alias.expression), columns && m.owner == b) {
		return false
	}
	if _, isColumn := w.formula[start:].soleColumn(); !isColumn {
		w.formula = slices.Insert(w.formula, start, term{Piece: Piece{Text: "("}})
		w.text(")")
	}
	return true
}

// soleColumn returns the column that a formula is, if it is nothing more.
func (f formula) soleColumn() (columnID, bool) {
	if len(f) != 1 || f[0].column == nil {
		return columnID{}, false
	}
	return *f[0].column, true
}

// soleSource returns the source of all a formula's columns, if it has some and they have one.
func (f formula) soleSource() (source int, ok bool) {
	for _, t := range f {
		if t.column != nil && ok && t.column.source != source {
			return 0, false
		}
		if t.column != nil {
			source, ok = t.column.source, true
		}
	}
	return source, ok
}

// sql returns the formula with a name for each column, by its position in its source.
func (f formula) sql(name func(index int) string) SQL {
	sql := make(SQL, len(f))
	for i, t := range f {
		if sql[i] = t.Piece; t.column != nil {
			sql[i].Text = name(t.column.index)
		}
	}
	return sql
}

// over returns a formula over a query's result as one over what the result is made of, or nil if columns lacks one that it needs.
func (f formula) over(columns []formula) (translated formula) {
	for _, t := range f {
		switch {
		case t.column == nil:
			translated = append(translated, t)
		case t.column.index >= len(columns) || columns[t.column.index] == nil || len(translated) > maxTerms:
			return nil
		case len(columns[t.column.index]) == 1 && columns[t.column.index][0].column != nil:
			translated = append(translated, columns[t.column.index][0])
		default:
			translated = slices.Concat(translated, formula{{Piece: Piece{Text: "("}}}, columns[t.column.index], formula{{Piece: Piece{Text: ")"}}})
		}
	}
	return translated
}

func columnFormula(c columnID) formula { return formula{{column: &c}} }

// condition returns the conjunction of some formulas after a lead, or nothing.
func condition(lead string, filters []formula, name func(index int) string) SQL {
	var all []SQL
	for _, f := range filters {
		all = append(all, join("(", f.sql(name), ")"))
	}
	return list(lead, " AND ", all)
}

// columnOf returns the column that an expression is, if it is nothing more.
func (b *block) columnOf(s parse.Span) (columnID, bool) { return b.formulaOf(s).soleColumn() }

// columnsOf returns those of some expressions that are plain columns.
func (b *block) columnsOf(expressions []parse.Span) (columns []columnID) {
	for _, e := range expressions {
		if c, ok := b.columnOf(e); ok {
			columns = append(columns, c)
		}
	}
	return columns
}

// identity returns text that is equal for two expressions only if they mean the same. It begins with "#" if they have no column.
func (b *block) identity(s parse.Span) string {
	w := identityWriter{block: b, open: map[int]bool{}}
	w.write(s, false)
	switch {
	case w.Len() > maxIdentityBytes || w.cyclic || b.redefines:
		return fmt.Sprint("!", s)
	case !w.varies:
		return "#" + w.String()
	}
	return w.String()
}

const maxIdentityBytes = 64 << 10

type identityWriter struct {
	*block
	strings.Builder
	open           map[int]bool
	varies, cyclic bool
}

// write adds an expression. As an operand it is put in brackets, unless it is one name or one call.
func (w *identityWriter) write(s parse.Span, operand bool) {
	d := w.doc
	s = w.unnamed(s)
	atomic := s.Len() == 1 || w.pathEnd(s.From) == s.To || w.callEnd(s.From) == s.To && d.Function(s.From) || d.Skip(s.From) == s.To
	if operand && !atomic {
		w.WriteString("( ")
		defer w.WriteString(") ")
	}
	for i := s.From; i < s.To && w.Len() <= maxIdentityBytes; i++ {
		if end, isNested := w.nested[i]; isNested {
			fmt.Fprintf(w, "%q ", d.Slice(i, end))
			i = end - 1
			continue
		}
		if w.droppedDatabase(i) {
			i += 2
		}
		var m meaning
		if w.startsValue(i) {
			m = w.resolve(i)
		}
		switch {
		case m.column != nil:
			w.varies = true
			fmt.Fprint(w, "@", *m.column, " ")
			i = m.end - 1
		case m.alias != nil && m.owner == w.block:
			w.writeAlias(m.alias, operand || s.Len() > 1)
		case d.At(i).Is("(") && !d.At(i-1).IsName() && !d.At(i-1).Is(")") && w.unnamed(parse.Span{From: i, To: d.Skip(i)}).From > i:
			w.write(d.Inside(i), true)
			i = d.Skip(i) - 1
		case d.At(i).IsName() && !d.Keyword(i, d.At(i).Text):
			w.varies = w.varies || w.startsValue(i) && m.alias == nil || w.rowBound[i]
			fmt.Fprintf(w, "%q ", d.At(i).Value())
		case d.At(i).IsName():
			w.WriteString(strings.ToUpper(d.At(i).Text) + " ")
		default:
			w.WriteString(d.At(i).Text + " ")
		}
	}
}

func (w *identityWriter) writeAlias(a *alias, operand bool) {
	if w.open[a.definition.From] {
		w.cyclic = true
		return
	}
	w.open[a.definition.From] = true
	w.write(a.expression, operand)
	delete(w.open, a.definition.From)
}

// unnamed returns an expression without the brackets and aliases around it.
func (b *block) unnamed(s parse.Span) parse.Span {
	for {
		inner, _ := b.doc.CutAlias(b.doc.Unbracketed(s))
		if inner == s {
			return s
		}
		s = inner
	}
}
