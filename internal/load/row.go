package load

import (
	"fmt"
	"strconv"
	"strings"
)

// spelling is how a file wrote a value.
type spelling uint8

const (
	absent spelling = iota // The row does not mention the column.
	null
	bare // a field without quotes
	quoted
	jsonString
	jsonNumber
	jsonBool
	jsonObject
	jsonArray
)

// cell is a value without its quotes and escapes. An object or array keeps its JSON.
type cell struct {
	text string
	is   spelling
}

func (c cell) isText() bool { return c.is == bare || c.is == quoted || c.is == jsonString }

// isGap reports whether the cell says that there is no value, unless its column holds text.
func (c cell) isGap() bool {
	if !c.isText() {
		return c.is == absent || c.is == null
	}
	switch strings.TrimSpace(c.text) {
	case "", "NA", "na", "N/A", "n/a", "N/a", "n.a.", "#N/A", "<NA>", "NULL", "null", "Null", "None", "NaT", "-", "–", "—":
		return true
	}
	return false
}

// row has a cell for each of its reader's names, as far as those were known when it was read.
type row struct {
	line  int
	cells []cell
}

// size is the memory that the row takes.
func (r row) size() int {
	const cellBytes = 24
	n := cellBytes * (2 + cap(r.cells))
	for _, c := range r.cells {
		n += len(c.text)
	}
	return n
}

// rowReader reads a file's data rows, and ends with io.EOF itself.
type rowReader interface {
	next() (row, error)
	// names only ever grows.
	names() []string
	// leftOut describes what was passed over, once the end is reached.
	leftOut() []string
}

// place is where a value stands. Line and column may be unknown.
type place struct {
	file   string
	line   int
	column string
}

func (p place) String() string {
	text := p.file
	if p.line > 0 {
		text += ", line " + strconv.Itoa(p.line)
	}
	if p.column != "" {
		text += ", column " + p.column
	}
	return text
}

func (p place) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", p, fmt.Errorf(format, args...))
}

const excerptBytes = 60

// forExcerpt copies enough of a value for excerpt, and so keeps no row alive.
func forExcerpt(text string) string { return strings.Clone(text[:min(len(text), excerptBytes+1)]) }

// excerpt quotes the start of a value for a message.
func excerpt(text string) string {
	if len(text) > excerptBytes {
		text = strings.ToValidUTF8(text[:excerptBytes], "") + "…"
	}
	return strconv.Quote(text)
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
