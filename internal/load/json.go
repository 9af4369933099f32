package load

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"
	"unicode/utf8"
)

// jsonReader reads objects that follow each other or stand in arrays, one at a time.
type jsonReader struct {
	in       *fieldReader // for its bytes and lines
	inArray  bool
	keys     []string
	keyBytes int
	index    map[string]int
	object   []byte
	// comments counts the lines between rows that are comments or code fences.
	comments, firstComment int
}

func newJSONReader(file string, text *bufio.Reader, limits Limits) *jsonReader {
	return &jsonReader{in: &fieldReader{file: file, text: text, limits: limits}, index: map[string]int{}}
}

func (j *jsonReader) names() []string { return j.keys }

func (j *jsonReader) leftOut() []string {
	if j.comments == 0 {
		return nil
	}
	return []string{fmt.Sprintf("%s of comments or code fences, the first on line %d", plural(j.comments, "line"), j.firstComment)}
}

func (j *jsonReader) next() (row, error) {
	for {
		j.in.size = 0
		b, err := j.in.readByte()
		at := place{file: j.in.file, line: j.in.lines + 1}
		switch {
		case errors.Is(err, io.EOF) && j.inArray:
			return row{}, at.errorf("the file ends within its array, so it may be cut short")
		case errors.Is(err, io.EOF):
			return row{}, io.EOF
		case err != nil:
			return row{}, at.errorf("%w", err)
		case b == '{':
			return j.readRow(at)
		case b == '[' && !j.inArray, b == ']' && j.inArray:
			j.inArray = !j.inArray
		case b == '#', b == '/' && j.in.comes('/'), b == '`' && j.in.comes('`'):
			j.comments, j.firstComment = j.comments+1, cmp.Or(j.firstComment, at.line)
			for err == nil && j.in.lines < at.line {
				_, err = j.in.readByte()
			}
			if errors.Is(err, errLongRow) { // Any other comes again.
				return row{}, at.errorf("%w", err)
			}
		case strings.IndexByte(" \t\r\n,\x1e", b) < 0:
			rest, _ := j.in.text.Peek(40)
			found, _, _ := strings.Cut(string(append([]byte{b}, rest...)), "\n")
			return row{}, at.errorf("each row must be a JSON object, but here is %s", excerpt(found))
		}
	}
}

func (j *jsonReader) readRow(at place) (row, error) {
	j.object = append(j.object[:0], '{')
	for n := (nesting{depth: 1}); n.depth > 0; {
		b, err := j.in.readByte()
		if errors.Is(err, io.EOF) || errors.Is(err, errLongRow) {
			return row{}, j.explain(at, err)
		}
		if err != nil {
			return row{}, at.errorf("%w", err)
		}
		j.object = append(j.object, b)
		n.step(b)
	}
	if !json.Valid(j.object) && !json.Valid(withoutNaN(j.object)) {
		return row{}, j.explain(at, nil)
	}
	if !utf8.Valid(j.object) {
		return row{}, errBadBytes(at)
	}
	r, key := row{line: at.line, cells: make([]cell, len(j.keys))}, ""
	for n, part := range eachMember(string(j.object)) {
		if n%2 == 0 {
			key = part.text
			continue
		}
		i, known := j.index[key]
		switch {
		case !known && len(j.keys) == mostColumns:
			return r, at.errorf("the rows have more than %d different keys, and each would be a column", mostColumns)
		case !known && j.keyBytes+len(key) > mostNameBytes:
			return r, errLongNames(at)
		case !known:
			j.keyBytes += len(key)
			key = strings.Clone(key)
			i, j.index[key] = len(j.keys), len(j.keys)
			j.keys, r.cells = append(j.keys, key), append(r.cells, cell{})
		case r.cells[i].is != absent:
			at.column = key
			return r, at.errorf("the row has this key twice")
		}
		r.cells[i] = part
	}
	return r, nil
}

// withoutNaN returns a copy with a zero in place of each NaN and Infinity, which JSON lacks but Python writes.
func withoutNaN(object []byte) []byte {
	object = bytes.Clone(object)
	var n nesting
	var last byte // that was not white space
	for i, b := range object {
		n.step(b)
		if !n.inString && (last == ':' || last == ',' || last == '[') {
			for _, word := range []string{"NaN", "Infinity", "-Infinity"} {
				if len(object)-i >= len(word) && string(object[i:i+len(word)]) == word {
					copy(object[i:i+len(word)], "0        ")
				}
			}
		}
		if b > ' ' {
			last = b
		}
	}
	return object
}

// explain finds the first mistake in the object.
func (j *jsonReader) explain(at place, cause error) error {
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(withoutNaN(j.object), new(struct{})))
	if !ok || errors.Is(cause, errLongRow) && int(syntax.Offset) == len(j.object) {
		return at.errorf("%w", j.in.errLong())
	}
	before := j.object[:max(syntax.Offset-1, 0)]
	lines, start := bytes.Count(before, []byte("\n")), bytes.LastIndexByte(before, '\n')+1
	return at.errorf("the row is not valid JSON: %s on line %d, after %s",
		syntax.Error(), at.line+lines, excerpt(string(before[max(start, len(before)-30):])))
}

// nesting follows brackets and strings through JSON.
type nesting struct {
	depth             int
	inString, escaped bool
}

func (n *nesting) step(b byte) {
	switch {
	case n.escaped:
		n.escaped = false
	case n.inString:
		n.inString, n.escaped = b != '"', b == '\\'
	case b == '"':
		n.inString = true
	case b == '{' || b == '[':
		n.depth++
	case b == '}' || b == ']':
		n.depth--
	}
}

// eachMember yields the elements of a valid array, or the keys and values of a valid object in turn, with their numbers.
func eachMember(valid string) iter.Seq2[int, cell] {
	return func(yield func(int, cell) bool) {
		var n nesting
		for i, start, count := 0, 1, 0; i < len(valid); i++ {
			n.step(valid[i])
			if n.depth == 0 || n.depth == 1 && !n.inString && (valid[i] == ',' || valid[i] == ':') {
				if text := strings.TrimSpace(valid[start:i]); text != "" && !yield(count, jsonCell(text)) {
					return
				}
				start, count = i+1, count+1
			}
		}
	}
}

// unheldNumber returns a number in a valid object that the JSON type would round or refuse, or "".
// In an array with fractions, the type makes floats of whole numbers too.
func unheldNumber(valid string) string {
	var n nesting
	long, fractions := "", false // since the last key
	for i := 0; i < len(valid); i++ {
		b := valid[i]
		n.step(b)
		if b == ':' && !n.inString {
			long, fractions = "", false
		}
		if n.inString || !isDigit(b) && b != '-' && b != 'N' && b != 'I' {
			continue
		}
		text := valid[i : i+strings.IndexAny(valid[i:], ",]} \t\r\n")]
		i += len(text) - 1
		if len(text) <= floatDigits && allDigits(text) {
			continue
		}
		number, _ := parseNumber(text, '.')
		_, signed := strconv.ParseInt(text, 10, 64)
		_, unsigned := strconv.ParseUint(text, 10, 64)
		if number.special || number.pointed && !number.fitsFloat() || !number.pointed && signed != nil && unsigned != nil {
			return text
		}
		fractions = fractions || number.pointed
		if !number.pointed && !number.fitsFloat() {
			long = text
		}
		if fractions && long != "" {
			return long
		}
	}
	return ""
}

func jsonCell(valid string) cell {
	switch valid[0] {
	case '{':
		return cell{valid, jsonObject}
	case '[':
		return cell{valid, jsonArray}
	case 'n':
		return cell{is: null}
	case 't', 'f':
		return cell{valid, jsonBool}
	case '"':
		text := valid[1 : len(valid)-1]
		if strings.Contains(text, `\`) {
			_ = json.Unmarshal([]byte(valid), &text) // It is valid.
		}
		return cell{text, jsonString}
	}
	return cell{valid, jsonNumber}
}

func appendJSONString(out []byte, text string) []byte {
	const hex = "0123456789abcdef"
	out = append(out, '"')
	for i := range len(text) {
		switch b := text[i]; {
		case b == '"' || b == '\\':
			out = append(out, '\\', b)
		case b < ' ':
			out = append(out, '\\', 'u', '0', '0', hex[b>>4], hex[b&15])
		default:
			out = append(out, b)
		}
	}
	return append(out, '"')
}

func errBadBytes(at place) error {
	return at.errorf("the text is damaged or in another encoding; name that with --encoding")
}
