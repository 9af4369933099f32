package kafka

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// Format joins messages into one stream for the engine. It counts each one's rows, so that a row can be traced to
// its message, and refuses one that does not end where a row does, which would run into its neighbour.
type Format struct {
	// Name is the stream's format.
	Name string
	// Append adds a message that is not empty.
	Append func(stream, message []byte) (_ []byte, rows int, err error)
}

var errCutShort = errors.New("the message ends inside a row")

func formatNamed(name string, csvDelimiter byte) (Format, error) {
	switch strings.ToLower(name) {
	case "jsoneachrow", "jsonlines", "ndjson", "jsonstringseachrow", "jsonasstring", "jsonasobject":
		return Format{name, jsonRows('{')}, nil
	case "jsoncompacteachrow", "jsoncompactstringseachrow":
		return Format{name, jsonRows('[')}, nil
	case "csv":
		return Format{name, csvRows(csvDelimiter)}, nil
	case "tsv", "tabseparated", "tskv":
		return Format{name, escapedLines}, nil
	case "tsvraw", "tabseparatedraw", "lineasstring":
		return Format{name, lines}, nil
	case "rawblob":
		return Format{"RowBinary", withLength}, nil
	case "protobufsingle":
		return Format{"Protobuf", withLength}, nil
	case "protobuf":
		return Format{name, delimited}, nil
	case "avroconfluent":
		return Format{name, confluent}, nil
	}
	return Format{}, cherr.Unsupported("Format %s in a Kafka table", name)
}

// jsonRows takes values that start with a bracket, and objects also in an array.
func jsonRows(opener byte) func(stream, message []byte) ([]byte, int, error) {
	return func(stream, message []byte) (_ []byte, rows int, err error) {
		if m := bytes.TrimSpace(message); opener == '{' && len(m) > 1 && m[0] == '[' && m[len(m)-1] == ']' {
			message = m[1 : len(m)-1]
		}
		joined, depth, start := stream, 0, 0
		for i := 0; i < len(message); i++ {
			switch c := message[i]; {
			case depth == 0 && c == opener:
				depth, start = 1, i
			case depth == 0 && c != ',' && c != ' ' && c != '\n' && c != '\r' && c != '\t':
				return stream, 0, errors.New("expected '" + string(opener) + "' at the start of a row")
			case c == '"':
				for i++; i < len(message) && message[i] != '"'; i++ {
					if message[i] == '\\' {
						i++
					}
				}
			case c == '{' || c == '[':
				depth++
			case c == '}' || c == ']':
				if depth--; depth == 0 {
					joined, rows = append(append(joined, message[start:i+1]...), '\n'), rows+1
				}
			}
		}
		if depth > 0 {
			return stream, 0, errCutShort
		}
		return joined, rows, nil
	}
}

func csvRows(delimiter byte) func(stream, message []byte) ([]byte, int, error) {
	return func(stream, message []byte) ([]byte, int, error) {
		quoted, mayOpen, inQuotes := false, true, 0
		for _, c := range message {
			switch {
			case c == '"' && (quoted || mayOpen): // Two in a row close the quotes and open them again.
				quoted, mayOpen = !quoted, true
			case quoted && c == '\n':
				inQuotes++
			case !quoted:
				mayOpen = c == delimiter || c == '\n' || mayOpen && (c == ' ' || c == '\t')
			}
		}
		if quoted {
			return stream, 0, errCutShort
		}
		stream, rows, err := lines(stream, message)
		return stream, rows - inQuotes, err
	}
}

// escapedLines is lines for formats in which a newline after a backslash belongs to a value.
func escapedLines(stream, message []byte) ([]byte, int, error) {
	escaped := 0
	for rest := bytes.TrimSuffix(message, []byte("\n")); ; {
		switch i := bytes.IndexByte(rest, '\\'); {
		case i < 0:
			stream, rows, err := lines(stream, message)
			return stream, rows - escaped, err
		case i == len(rest)-1:
			return stream, 0, errCutShort
		default:
			if rest[i+1] == '\n' {
				escaped++
			}
			rest = rest[i+2:]
		}
	}
}

func lines(stream, message []byte) ([]byte, int, error) {
	message = bytes.TrimSuffix(message, []byte("\n"))
	return append(append(stream, message...), '\n'), 1 + bytes.Count(message, []byte("\n")), nil
}

func withLength(stream, message []byte) ([]byte, int, error) {
	return appendBytes(stream, message), 1, nil
}

func appendBytes[T string | []byte](to []byte, b T) []byte {
	return append(binary.AppendUvarint(to, uint64(len(b))), b...)
}

func delimited(stream, message []byte) (_ []byte, rows int, err error) {
	for rest := message; len(rest) > 0; rows++ {
		length, n := binary.Uvarint(rest)
		if n <= 0 || length > uint64(len(rest)-n) {
			return stream, 0, errCutShort
		}
		rest = rest[n+int(length):]
	}
	return append(stream, message...), rows, nil
}

func confluent(stream, message []byte) ([]byte, int, error) {
	if len(message) < 5 || message[0] != 0 {
		return stream, 0, errors.New("the message does not start with a zero byte and a schema's id")
	}
	return append(stream, message...), 1, nil
}
