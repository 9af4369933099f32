package load

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
)

// trial is a load against a server that records what it is sent.
type trial struct {
	table  string // "name Type; name Type DEFAULT", or empty if there is none
	flags  string
	stdin  string
	zone   string
	limits Limits
	// intercept may answer a statement itself, after its data has arrived whole.
	intercept func(w http.ResponseWriter, statement string) bool
}

type result struct {
	err        error
	out, notes string
	statements []string // those that arrived whole, other than reads
	rows       string   // the data of those
}

// schema is the inferred columns, as trial.table spells them.
func (r result) schema() string {
	_, list, _ := strings.Cut(r.out, "(\n    ")
	list, _, _ = strings.Cut(list, "\n)")
	return strings.NewReplacer(",\n    ", "; ", "`", "").Replace(list)
}

func (r result) verbs() string {
	var verbs []string
	for _, s := range r.statements {
		verbs = append(verbs, strings.Fields(s)[0])
	}
	return strings.Join(verbs, " ")
}

func refuse(w http.ResponseWriter, code int, text string) bool {
	w.Header().Set("X-ClickHouse-Exception-Code", strconv.Itoa(code))
	http.Error(w, text, http.StatusBadRequest)
	return true
}

func (tr trial) load(t *testing.T, contents ...string) result {
	t.Helper()
	return tr.loadFiles(t.Context(), t, writeFiles(t, contents...)...)
}

// writeFiles names them a, b and so on.
func writeFiles(t *testing.T, contents ...string) (files []string) {
	t.Helper()
	dir := t.TempDir()
	for i, content := range contents {
		files = append(files, filepath.Join(dir, string(rune('a'+i))))
		if err := os.WriteFile(files[i], []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return files
}

func (tr trial) loadFiles(ctx context.Context, t *testing.T, files ...string) (r result) {
	t.Helper()
	turn := make(chan struct{}, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, err := io.ReadAll(req.Body)
		if err != nil {
			return
		}
		turn <- struct{}{}
		defer func() { <-turn }()
		statement, data := req.URL.Query().Get("query"), string(body)
		if statement == "" {
			statement, data = data, ""
		}
		switch {
		case tr.intercept != nil && tr.intercept(w, statement):
		case strings.HasPrefix(statement, "SELECT count()"):
			fmt.Fprintln(w, strings.Count(r.rows, "\n"))
		case statement == "SELECT timezone()":
			fmt.Fprintln(w, cmp.Or(tr.zone, "UTC"))
		case !strings.HasPrefix(statement, "DESCRIBE"):
			r.statements, r.rows = append(r.statements, statement), r.rows+data
		case tr.table == "":
			refuse(w, codeUnknownTable, "no such table")
		default:
			for definition := range strings.SplitSeq(tr.table, "; ") {
				var c column
				c.Name, c.Type, _ = strings.Cut(definition, " ")
				for _, kind := range []string{"DEFAULT", "MATERIALIZED"} {
					if plain, ok := strings.CutSuffix(c.Type, " "+kind); ok {
						c.Type, c.DefaultKind = plain, kind
					}
				}
				_ = json.NewEncoder(w).Encode(c)
			}
		}
	}))
	var out, notes strings.Builder
	l := Loader{Client: sqlclient.Client{Addr: server.Listener.Addr().String()}, Table: "t", In: strings.NewReader(tr.stdin), Out: &out, Err: &notes}
	l.Limits = tr.limits
	flags := pflag.NewFlagSet("load", pflag.ContinueOnError)
	l.Options.Flags(flags)
	if err := flags.Parse(strings.Fields(tr.flags)); err != nil {
		t.Fatal(err)
	}
	err := l.Run(ctx, files...)
	server.Close()
	r.err, r.out, r.notes = err, out.String(), notes.String()
	return r
}

func (r result) wantRows(t *testing.T, rows string) {
	t.Helper()
	if r.err != nil || strings.TrimSpace(r.rows) != rows {
		t.Errorf("got error %v and rows\n%s\nwant\n%s", r.err, r.rows, rows)
	}
}

// wantRefusal also checks that no rows reached the server in a whole request.
func (r result) wantRefusal(t *testing.T, words ...string) {
	t.Helper()
	if r.err == nil || r.rows != "" || strings.Contains(r.verbs(), "RENAME") {
		t.Fatalf("want a refusal with %q, got error %v, statements %q and rows\n%s", words, r.err, r.verbs(), r.rows)
	}
	wantWords(t, r.err.Error(), append(words, "nothing was loaded")...)
}

func wantWords(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, w := range words {
		if !strings.Contains(text, w) {
			t.Errorf("want %q in %q", w, text)
		}
	}
}
