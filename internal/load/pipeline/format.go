package pipeline

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidehouse/tidehouse/internal/load"
)

// format is how a topic's messages are written.
type format struct {
	name string // the engine's
	load.MessageFormat
}

// message is a Kafka message that could be read.
type message struct {
	text string // its rows, as lines
	rows []row
}

// row maps a column's name to its value, as encoding/json gives it with UseNumber.
type row = map[string]any

// recognize returns the format of most values, and those of them that are in it.
func recognize(values [][]byte) (format, []message, error) {
	var messages []message
	for _, v := range values {
		if m, ok := readJSON(v); ok {
			messages = append(messages, m)
		}
	}
	if len(messages)*2 >= len(values) {
		return format{name: "JSONEachRow"}, messages, nil
	}
	var f format
	messages = nil
	for _, delimiter := range ",;\t|" {
		// A decimal comma in every row makes as many rows fit a comma as fit their real delimiter.
		found := readCSV(values, delimiter)
		tied := len(found) > 0 && len(found) == len(messages)
		if len(found) > len(messages) || tied && len(found[0].rows[0]) >= len(messages[0].rows[0]) {
			f, messages = format{"CSV", load.MessageFormat{Delimiter: byte(delimiter)}}, found
		}
	}
	switch {
	case len(messages)*2 <= len(values):
		return f, nil, fmt.Errorf("most sampled messages are neither JSON objects nor CSV rows of one width: %s", guess(values))
	case haveHeaders(messages):
		return f, nil, errors.New("the CSV messages begin with a header, which a Kafka table would take for a row: produce them without it")
	}
	return f, messages, nil
}

func guess(values [][]byte) string {
	var framed, binary int
	for _, v := range values {
		if len(v) > 5 && v[0] == 0 {
			framed++
		} else if !isText(v) {
			binary++
		}
	}
	const advice = "; write the ENGINE = Kafka table yourself, with a kafka_format such as "
	switch {
	case framed*2 > len(values):
		return "they seem to refer to a schema registry" + advice + "AvroConfluent"
	case (framed+binary)*2 > len(values):
		return "they are binary" + advice + "Protobuf or RawBLOB"
	}
	return "they are other text" + advice + "LineAsString"
}

func isText(v []byte) bool {
	return utf8.Valid(v) && !bytes.ContainsFunc(v, func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' && r != '\r' })
}

// readJSON takes one or more objects, or an array of them.
func readJSON(v []byte) (m message, ok bool) {
	var objects []json.RawMessage
	if json.Unmarshal(v, &objects) != nil {
		for d := json.NewDecoder(bytes.NewReader(v)); ; {
			var object json.RawMessage
			if err := d.Decode(&object); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return m, false
			}
			objects = append(objects, object)
		}
	}
	var text strings.Builder
	for _, object := range objects {
		var r row
		d := json.NewDecoder(bytes.NewReader(object))
		d.UseNumber()
		if d.Decode(&r) != nil || len(r) == 0 {
			return m, false
		}
		m.rows = append(m.rows, r)
		fmt.Fprintf(&text, "%s\n", object)
	}
	m.text = text.String()
	return m, len(m.rows) > 0 && utf8.Valid(v)
}

// readCSV returns the messages of the commonest width, which is at least 2: any text is CSV of one column.
func readCSV(values [][]byte, delimiter rune) []message {
	byWidth, width := map[int][]message{}, 0
	for _, v := range values {
		reader := csv.NewReader(bytes.NewReader(v))
		reader.Comma, reader.TrimLeadingSpace = delimiter, delimiter != '\t'
		records, err := reader.ReadAll()
		if err != nil || len(records) == 0 || len(records[0]) < 2 || !isText(v) || v[0] == '{' || v[0] == '[' {
			continue
		}
		m := message{text: strings.Trim(string(v), "\r\n") + "\n"}
		for _, record := range records {
			r := row{}
			for i, cell := range record {
				r["c"+strconv.Itoa(i+1)] = cellValue(cell)
			}
			m.rows = append(m.rows, r)
		}
		w := len(records[0])
		if byWidth[w] = append(byWidth[w], m); len(byWidth[w]) > len(byWidth[width]) {
			width = w
		}
	}
	return byWidth[width]
}

// haveHeaders reports whether one line of words comes before the rows of most messages.
func haveHeaders(messages []message) bool {
	counts := map[string]int{}
	for _, m := range messages {
		if len(m.rows) < 2 || slices.ContainsFunc(slices.Collect(maps.Values(m.rows[0])), func(v any) bool { return kindOf(v) != text }) {
			continue
		}
		first, _, _ := strings.Cut(m.text, "\n")
		counts[first]++
		if counts[first] > 1 && counts[first]*2 > len(messages) {
			return true
		}
	}
	return false
}

func cellValue(cell string) any {
	switch cell = strings.TrimSpace(cell); cell {
	case "", `\N`:
		return nil
	case "true", "false":
		return cell == "true"
	}
	if _, err := strconv.ParseFloat(cell, 64); err == nil {
		return json.Number(cell)
	}
	return cell
}
