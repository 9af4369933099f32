package sql

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// sqlCase is one statement of a script. testdata/README.md describes the scripts.
type sqlCase struct {
	at, sql                                string
	params                                 url.Values
	spread, fails, empty, unordered, maybe bool
}

var (
	statementEnd  = regexp.MustCompile(`;( -- (.*))?\n$`)
	tidehouseOnly = regexp.MustCompile(`(?s)/\*<\*/(.*?)/\*>\*/`)
)

func readScript(t testing.TB, path, database string) (cases []sqlCase) {
	t.Helper()
	text, err := os.ReadFile(path)
	Check(t, err)
	sql, lineNumber := "", 0
	for line := range strings.Lines(strings.ReplaceAll(string(text), "$DB", database)) {
		if lineNumber++; sql == "" && (line == "\n" || strings.HasPrefix(line, "--")) {
			continue
		}
		end := statementEnd.FindStringSubmatch(line)
		if end == nil {
			sql += line
			continue
		}
		c := sqlCase{at: fmt.Sprintf("%s:%d", path, lineNumber), sql: sql + strings.TrimSuffix(line, end[0]), params: url.Values{}}
		flags := map[string]*bool{"spread": &c.spread, "error": &c.fails, "empty": &c.empty, "unordered": &c.unordered,
			"or-refused": &c.maybe}
		for tag := range strings.FieldsSeq(end[2]) {
			if name, value, ok := strings.Cut(tag, "="); ok {
				c.params.Add(name, value)
			} else if flags[tag] != nil {
				*flags[tag] = true
			} else {
				t.Fatalf("%s: unknown tag %q", c.at, tag)
			}
		}
		cases, sql = append(cases, c), ""
	}
	if sql != "" {
		t.Fatalf("%s ends within a statement", path)
	}
	return cases
}

// expect runs the case on the reference, and makes sure that it tests what it claims to.
func (c sqlCase) expect(t testing.TB, plain testcluster.Endpoint) (want testcluster.Reply, ok bool) {
	t.Helper()
	want = Do(t, plain, testcluster.Request{SQL: tidehouseOnly.ReplaceAllString(c.sql, ""), Params: c.params})
	switch {
	case c.fails != (want.Err() != nil):
		t.Errorf("%s: the case is wrong: the reference answers HTTP %d: %.400s", c.at, want.Status, want.Body)
	case want.Body == "" && !c.empty && !regexp.MustCompile(`^(CREATE|REPLACE|DROP|INSERT)`).MatchString(c.sql):
		t.Errorf("%s: the case is wrong: the reference's result is empty", c.at)
	default:
		return want, true
	}
	return want, false
}

// compare runs the case on a node of a cluster that spreads safe queries over that many nodes.
func (c sqlCase) compare(t testing.TB, want testcluster.Reply, e testcluster.Endpoint, spreadOver int) {
	t.Helper()
	got := Do(t, e, testcluster.Request{SQL: tidehouseOnly.ReplaceAllString(c.sql, "$1"), Params: c.params})
	same := sameText
	if c.unordered {
		same = sameLines
	}
	if c.maybe && got.Code == CodeNotImplemented {
		return
	}
	problem := disagreement(got, want, same)
	if problem == "" && c.spread && got.Nodes() != spreadOver {
		problem = fmt.Sprintf("ran on %d nodes", got.Nodes())
	}
	if problem != "" {
		t.Errorf("%s, spread over %d: %s\n%s\n got: %.500s\nwant: %.500s", c.at, spreadOver, problem, c.sql, got.Body, want.Body)
	}
}

// forEachScript runs a subtest for each script, side by side.
func forEachScript(t *testing.T, run func(t *testing.T, path string)) {
	scripts, err := filepath.Glob("testdata/*.sql")
	if err != nil || len(scripts) == 0 {
		t.Fatalf("no scripts: %v", err)
	}
	for _, path := range scripts {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".sql"), func(t *testing.T) {
			t.Parallel()
			run(t, path)
		})
	}
}

func TestSQLGivesOneServersAnswers(t *testing.T) {
	t.Parallel()
	spread, stock, plain := SpreadCluster(t), DefaultCluster(t), Reference(t)
	forEachScript(t, func(t *testing.T, path string) {
		database, nodes := NewDatabase(t, spread.Endpoint, stock.Endpoint, plain), NodesOf(t, spread.Admin, 3)
		for i, c := range readScript(t, path, database) {
			if want, ok := c.expect(t, plain.In(database)); ok {
				c.compare(t, want, nodes[i%len(nodes)].In(database), len(nodes))
				c.compare(t, want, stock.In(database), 1)
			}
		}
	})
}
