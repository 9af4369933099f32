package stage

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// fixTime makes now() and its kin one moment on all nodes. An alias keeps the name that a result's column would have had.
func (d *document) fixTime(now time.Time) {
	seconds := fmt.Sprint(now.Unix())
	for i := range d.Len() {
		if !d.Function(i) {
			continue
		}
		var arguments []string
		for _, a := range d.Elements(d.Inside(i + 1)) {
			if kind := d.At(a.From).Kind; a.Len() > 1 || kind != sqltext.String && kind != sqltext.Number {
				arguments = append(arguments, "")
			} else {
				arguments = append(arguments, d.At(a.From).Text)
			}
		}
		rest, value := ", "+strings.Join(arguments, ", "), ""
		if len(arguments) == 0 {
			rest = ""
		}
		switch name := strings.ToLower(d.At(i).Value()); {
		case strings.Contains(rest+",", ", ,"): // It is left as it is, and keeps its block on the receiving node.
		case name == "now", name == "current_timestamp":
			value = "toDateTime(" + seconds + rest + ")"
		case name == "today", name == "curdate", name == "current_date":
			value = "toDate(toDateTime(" + seconds + "))"
		case name == "yesterday":
			value = "(toDate(toDateTime(" + seconds + ")) - 1)"
		case name == "now64" && rest == "":
			rest = ", 3"
			fallthrough
		case name == "now64":
			value = fmt.Sprintf("toDateTime64(toDecimal128('%s.%09d', 9)%s)", seconds, now.Nanosecond(), rest)
		}
		if call := (parse.Span{From: i, To: d.Skip(i + 1)}); value != "" {
			name := d.At(i).Value() + "(" + strings.Join(arguments, ", ") + ")"
			d.splices.set(call, Piece{Text: "(" + value + " AS " + sqltext.Name(name) + ")", Written: d.Slice(call.From, call.To)})
		}
	}
}

// fixParameters writes out the value of each query parameter, since a stage is a view, which takes none.
func (d *document) fixParameters(p *planner) error {
	values := map[string]string{}
	for i := range d.Len() {
		if !d.opensParameter(i) {
			continue
		}
		span := parse.Span{From: i, To: d.Skip(i)}
		written := d.Slice(span.From, span.To)
		if values[written] == "" {
			given, isSet := d.query.Params[engine.ParameterPrefix+d.At(i+1).Value()]
			if !isSet || len(given) != 1 {
				return obstacle("a query parameter that has not exactly one value")
			}
			// The engine reads a parameter before it applies the text's own settings.
			setsZone := slices.ContainsFunc(d.query.Clauses(), func(s parse.Setting) bool { return s.Name == zoneSetting })
			if setsZone && strings.Contains(strings.ToLower(written), "time") {
				return obstacle("a time as a query parameter, with %s in a SETTINGS clause", zoneSetting)
			}
			var err error
			if values[written], err = parameterValue(p.Facts, written, d.Slice(i+3, span.To-1), given[0]); err != nil {
				return err
			}
		}
		d.splices.set(span, Piece{Text: values[written], Written: written, Parameter: true})
	}
	return nil
}

// fixArguments writes out the parameters of a view, if the arguments in a span of the block that reads it are plain literals.
func (d *document) fixArguments(reader *block, arguments parse.Span) error {
	values := map[string]string{}
	for _, a := range reader.doc.Elements(arguments) {
		value := reader.doc.render(parse.Span{From: a.From + 2, To: a.To}, nil).text()
		if reader.doc.At(a.From+1).Is("=") && isPlainLiteral(value) {
			values[reader.doc.At(a.From).Value()] = strings.TrimSpace(value)
		}
	}
	for i := range d.Len() {
		if !d.opensParameter(i) {
			continue
		}
		value, typeName := values[d.At(i+1).Value()], d.Slice(i+3, d.Skip(i)-1)
		if value == "" || reader.p.zoned && strings.Contains(strings.ToLower(typeName), "time") {
			return obstacle("a view with a parameter that is no plain literal")
		}
		if typeName != "String" || value[0] != '\'' { // The engine reads the value's text.
			value = "_CAST(toString(" + value + "), " + sqltext.Quote(typeName) + ")"
		}
		d.splices.set(parse.Span{From: i, To: d.Skip(i)}, value)
	}
	return nil
}

// isPlainLiteral reports whether text is a whole number, a string without escapes, or an array of those.
func isPlainLiteral(text string) bool {
	return text != "" && !slices.ContainsFunc(sqltext.Lex(text), func(t sqltext.Token) bool {
		isString := t.Kind == sqltext.String && t.Text[0] == '\'' && plainString.MatchString(t.Text)
		return !isString && !wholeNumber.MatchString(t.Text) && !t.Is("[", "]", ",")
	})
}

func (d *document) opensParameter(i int) bool {
	_, spliced := d.splices[i]
	return !spliced && d.At(i).Is("{") && d.At(i+1).IsName() && d.At(i+2).Is(":")
}

var (
	// plainString has nothing that the engine would unescape, or stop at.
	plainString = regexp.MustCompile(`^[^\\\t\n\r]*$`)
	plainNumber = regexp.MustCompile(`^\d{1,9}$`)
	wideInteger = regexp.MustCompile(`^U?Int(32|64)$`)
)

// parameterValue returns SQL for a parameter's value. Beyond the simplest cases, the engine reads the value, and confirms that it
// survives being written out.
func parameterValue(facts Facts, written, typeName, given string) (string, error) {
	cast := func(value string) string { return "_CAST(" + value + ", " + sqltext.Quote(typeName) + ")" }
	switch {
	case typeName == "String" && plainString.MatchString(given):
		return sqltext.Quote(given), nil
	case wideInteger.MatchString(typeName) && plainNumber.MatchString(given):
		return cast(given), nil
	}
	p := Piece{Text: written, Written: written, Parameter: true}
	answer, err := facts.Values(join("WITH ", p, " AS p, toString(p) AS text SELECT arrayJoin([ifNull(text, ''), toString(isNull(p)), "+
		"toString(formatRow('RowBinary', p) = formatRow('RowBinary', "+cast("text")+"))])"))
	switch {
	case err != nil:
		return "", err
	case len(answer) != 3 || answer[2] != "1":
		return "", obstacle("a query parameter whose value cannot be written out exactly")
	case answer[1] == "1":
		return cast("NULL"), nil
	case typeName == "String":
		return sqltext.Quote(answer[0]), nil
	}
	return cast(sqltext.Quote(answer[0])), nil
}
