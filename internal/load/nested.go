package load

import (
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// appendNested is appendValue for types that hold other values.
func (t *dataType) appendNested(out []byte, c cell, s style) ([]byte, error) {
	if c.isText() {
		c = nestedCell(c.text)
	}
	switch {
	case c.is == jsonObject && t.family == objectType:
		if n := unheldNumber(c.text); n != "" {
			return nil, fmt.Errorf("holds %s, which the JSON type cannot hold exactly", excerpt(n))
		}
		return append(out, c.text...), nil
	case c.is == jsonObject && (t.family == mapType || t.family == tupleType):
	case c.is == jsonArray && (t.family == arrayType || t.family == tupleType):
	default:
		return nil, fmt.Errorf("is not a value of %s", t.name)
	}
	parts := eachMember(c.text)
	if t.family == tupleType {
		var err error
		if c, parts, err = t.tupleParts(c, s); err != nil {
			return nil, err
		}
	}
	// What the column's own values have shown says nothing about those within them.
	inner := style{pointIsDecimal: true, exact: s.exact, timeZones: s.timeZones}
	if s.stated {
		inner.order, inner.stated = s.order, true
	}
	start, key := len(out), ""
	out = append(out, c.text[0])
	for i, part := range parts {
		if len(out)-start > 2*maxRowBytes {
			return nil, fmt.Errorf("takes more than %d MiB when it is spelled out as %s", 2*maxRowBytes>>20, t.name)
		}
		isKey := c.is == jsonObject && i%2 == 0
		if isKey {
			key = part.text
		}
		if c.is == jsonObject && !isKey {
			out = append(out, ':')
		} else if i > 0 {
			out = append(out, ',')
		}
		member := i % max(len(t.members), 1)
		if t.family == tupleType && c.is == jsonObject {
			if member = slices.IndexFunc(t.members, func(m dataType) bool { return m.label == key }); member < 0 {
				return nil, fmt.Errorf("has the key %s, which %s lacks", excerpt(part.text), t.name)
			}
			if isKey {
				out = appendJSONString(out, part.text)
				continue
			}
		}
		var err error
		if out, err = t.members[member].appendValue(out, part, inner); err != nil {
			return nil, fmt.Errorf("holds %s, which %w", excerpt(part.text), err)
		}
	}
	return append(out, c.text[len(c.text)-1]), nil
}

// tupleParts returns a tuple as the engine reads it, and its members.
func (t *dataType) tupleParts(c cell, s style) (cell, iter.Seq2[int, cell], error) {
	var parts []cell
	for i, part := range eachMember(c.text) {
		if i > 2*len(t.members) { // That is enough to tell that it has too many.
			break
		}
		parts = append(parts, part)
	}
	switch {
	case c.is == jsonObject:
		return c, eachMember(c.text), t.checkAbsent(parts, s)
	case len(parts) != len(t.members):
		return c, nil, fmt.Errorf("does not have the %s of %s", plural(len(t.members), "member"), t.name)
	case len(parts) > 0 && t.members[0].label != "":
		// The engine reads a named tuple only from an object.
		c, parts = cell{"{}", jsonObject}, t.labelled(parts)
	}
	return c, slices.All(parts), nil
}

// checkAbsent refuses an object that lacks a member of a tuple for which the engine would store a zero.
func (t *dataType) checkAbsent(pairs []cell, s style) error {
	if len(pairs) >= 2*len(t.members) {
		return nil // It has them all, or a key that is refused anyway.
	}
	given := make(map[string]bool, len(pairs)/2)
	for i := 0; i < len(pairs); i += 2 {
		given[pairs[i].text] = true
	}
	for i := range t.members {
		if member := &t.members[i]; !given[member.label] {
			if _, err := member.appendValue(nil, cell{}, s); err != nil {
				return fmt.Errorf("lacks the key %s, and %s is not Nullable", excerpt(member.label), member.name)
			}
		}
	}
	return nil
}

func (t *dataType) labelled(values []cell) (pairs []cell) {
	for i, value := range values {
		pairs = append(pairs, cell{t.members[i].label, jsonString}, value)
	}
	return pairs
}

// nestedCell reads an array, tuple or map within a field, as JSON or ClickHouse writes it: ["a"] or ['a'].
func nestedCell(text string) cell {
	if text = strings.TrimSpace(text); json.Valid([]byte(text)) {
		return jsonCell(text)
	}
	var out []byte
	l := sqltext.NewLexer(text)
	for token, next := l.Next(), l.Next(); token.Kind != sqltext.End; token, next = next, l.Next() {
		switch {
		case token.Kind == sqltext.String, next.Is(":"):
			out = appendJSONString(out, token.Value())
		case token.Is("("):
			out = append(out, '[')
		case token.Is(")"):
			out = append(out, ']')
		case token.Is("-"):
			out = append(out, '-')
		default:
			out = append(append(out, strings.ToLower(token.Text)...), ' ')
		}
	}
	if !json.Valid(out) {
		return cell{text, bare}
	}
	return jsonCell(strings.TrimSpace(string(out)))
}
