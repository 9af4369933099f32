package shell

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestOnlyTablesWaitForTheEndOfTheirQuery(t *testing.T) {
	for sql, want := range map[string]bool{
		"SELECT 1":                           true,
		"SELECT 1 FORMAT Vertical":           true,
		"SELECT format FROM t":               true,
		"SELECT 1 FORMAT CSV SETTINGS a = 1": false,
		"SELECT 1 FORMAT PrettyJSONEachRow":  false,
		"INSERT INTO t SELECT 1":             false,
	} {
		if got := showsTable(sql, "PrettyCompact"); got != want {
			t.Errorf("%s: got %v", sql, got)
		}
	}
}

func TestEntryKeepsItsMeaningOnOneLine(t *testing.T) {
	for text, want := range map[string]string{
		"SELECT  1; -- kept\n":            "SELECT  1; -- kept",
		"SELECT -- dropped\n  f(1,\n2);":  "SELECT f(1, 2);",
		"SELECT 'it''s\nlong';":           `SELECT 'it\'s\nlong';`,
		"INSERT INTO t FORMAT CSV\n1\n2;": "",
		"-- nothing\n":                    "",
	} {
		if got, ok := oneLine(text); ok != (want != "") || ok && got != want {
			t.Errorf("%q: got %q, %v; want %q", text, got, ok, want)
		}
	}
}

type recall struct {
	editor
	lines []string
}

func (r *recall) AppendHistory(line string) { r.lines = append(r.lines, line) }

func TestSecretsReachNoFile(t *testing.T) {
	h := history{path: filepath.Join(t.TempDir(), "history"), editor: &recall{}}
	const harmless = "SELECT url, tokens(title) FROM users;"
	for _, text := range []string{
		"ALTER USER u IDENTIFIED WITH sha256_password BY 'x';",
		"create /* new */\nuser u idnetified by 'x';",
		"SELECT * FROM s3('bucket/key', 'id', 'x');",
		"SELECT * FROM remoteSecure ('h', d.t, 'u', 'x');",
		"CREATE TABLE t ENGINE = MySQL('h', 'd', 't', 'u', 'x');",
		"CREATE DICTIONARY d (k UInt8) SOURCE(CLICKHOUSE(PASSWORD 'x'));",
		"SELECT 'postgres://u:x@h/d';",
		"SELECT decrypt('aes-128-ecb', c, 'x');",
		"SET s3_session_token = 'x';",
		harmless,
	} {
		if err := h.add(text); err != nil {
			t.Fatal(err)
		}
	}
	if text, err := os.ReadFile(h.path); string(text) != harmless+"\n" {
		t.Errorf("the file holds %q (%v)", text, err)
	}
}

func TestHistoryIsBounded(t *testing.T) {
	var lines []string
	for i := range 2*historyEntries + 1 {
		lines = append(lines, fmt.Sprint("SELECT ", i))
	}
	recalled, want := &recall{}, lines[historyEntries+1:]
	h := history{path: filepath.Join(t.TempDir(), "history"), editor: recalled}
	if err := os.WriteFile(h.path, []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := h.load(); err != nil || !slices.Equal(recalled.lines, want) {
		t.Errorf("%d entries were loaded (%v)", len(recalled.lines), err)
	}
	if text, _ := os.ReadFile(h.path); string(text) != strings.Join(want, "\n")+"\n" {
		t.Errorf("the file has %d lines", strings.Count(string(text), "\n"))
	}
}

func TestUnwritableHistoryIsReportedOnce(t *testing.T) {
	h := history{path: filepath.Join(t.TempDir(), "missing", "history"), editor: &recall{}}
	if first, second := h.add("SELECT 1;"), h.add("SELECT 2;"); first == nil || second != nil {
		t.Errorf("got %v, then %v", first, second)
	}
}
