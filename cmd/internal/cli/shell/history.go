package shell

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

const (
	historyEntries = 1000
	maxEntryBytes  = 16 << 10
)

// secretive matches what may hold a password or a key. It reads text and not tokens, to catch mistyped statements too.
var secretive = regexp.MustCompile(`(?i)identified|password|secret|credential|_token\b|(access|api)_key|` +
	`\b(create|alter|replace)\s+(user|named)\b|://[^/\s]*@|` +
	`\b(s3|gcs|oss|cosn|url|azure|iceberg|deltalake|hudi|paimon|datalake|remote|` +
	`mysql|postgresql|materializedpostgresql|mongodb|redis|jdbc|odbc)` +
	`(cluster|secure|queue|blobstorage|catalog|s3|azure)*\s*\(|(crypt|crypt_mysql|hmac)\s*\(`)

// history is the entries of this and earlier runs, one line each. Several prompts may share its file.
type history struct {
	path   string // empty for none
	editor editor
	last   string
}

func (h *history) load() error {
	text, err := os.ReadFile(h.path)
	if h.path == "" || errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return h.giveUp(err)
	}
	all := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	kept := all[max(0, len(all)-historyEntries):]
	for _, h.last = range kept {
		h.editor.AppendHistory(h.last)
	}
	if len(all) > 2*historyEntries {
		return h.giveUp(os.WriteFile(h.path, []byte(strings.Join(kept, "\n")+"\n"), 0o600))
	}
	return nil
}

// add remembers what was entered. A secretive entry can be recalled until the prompt ends, but reaches no file.
func (h *history) add(text string) error {
	line, ok := oneLine(text)
	if !ok || line == h.last || len(line) > maxEntryBytes {
		return nil
	}
	h.last = line
	h.editor.AppendHistory(line)
	if h.path == "" || secretive.MatchString(text) || secretive.MatchString(line) {
		return nil
	}
	f, err := os.OpenFile(h.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err == nil {
		_, err = f.WriteString(line + "\n")
		err = errors.Join(err, f.Close())
	}
	return h.giveUp(err)
}

// giveUp leaves the file alone after an error, so that it is reported once.
func (h *history) giveUp(err error) error {
	if err == nil {
		return nil
	}
	h.path = ""
	return fmt.Errorf("the history will not be kept: %w", err)
}

// oneLine writes text on one line with the same meaning, and reports false if it cannot, or text says nothing.
func oneLine(text string) (string, bool) {
	text = strings.TrimSpace(text)
	tokens := sqltext.Lex(text)
	if !strings.Contains(text, "\n") {
		return text, len(tokens) > 0
	}
	var line strings.Builder
	inserts := false
	for i, t := range tokens {
		if inserts = inserts || t.Is("INSERT"); inserts && t.Is("FORMAT") {
			return "", false // Its rows are lines.
		}
		if i > 0 && tokens[i-1].Stop() < t.Start {
			line.WriteByte(' ')
		}
		switch {
		case !strings.Contains(t.Text, "\n"):
			line.WriteString(t.Text)
		case t.Kind == sqltext.String:
			line.WriteString(strings.ReplaceAll(sqltext.Quote(t.Value()), "\n", `\n`))
		default:
			return "", false
		}
	}
	return line.String(), len(tokens) > 0
}
