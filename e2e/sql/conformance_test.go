package sql

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// TestConformance runs a folder of files in the style of ClickHouse's stateless tests. See testdata/README.md.
func TestConformance(t *testing.T) {
	dir := os.Getenv("TIDEHOUSE_SQL_DIR")
	if dir == "" {
		t.Skip("set TIDEHOUSE_SQL_DIR, or run `make conformance DIR=…`")
	}
	known := readKnownGaps(t)
	leastSpread, err := strconv.ParseFloat(cmp.Or(os.Getenv("TIDEHOUSE_SQL_SPREAD"), "0"), 64)
	Check(t, err)
	var files, summaries string
	for _, l := range layouts {
		var results verdicts
		t.Run(l.name, func(t *testing.T) {
			// The files may change a whole server, so they get their own.
			c, err := Lab.Up(t.Context(), testcluster.Options{Nodes: 3, Flags: l.flags})
			Check(t, err)
			t.Cleanup(func() { Check(t, c.Close()) })
			plain, err := Lab.Plain(t.Context(), suiteReference)
			Check(t, err)
			t.Cleanup(func() { plain.Stop() })
			runSuite(t, dir, NodesOf(t, c.Admin, 3), plain.Endpoint, func(t *testing.T, v verdict) {
				results.add(v)
				Check(t, known.judge(v))
			})
		})
		if len(results.all) > 0 {
			f, s := results.report(l.name)
			files, summaries = files+f, summaries+s
		}
		if spread, of := results.spread(); l.name == "split" && 100*float64(spread) < leastSpread*float64(of) {
			t.Errorf("%s SELECTs whose tables lie on several nodes were spread, want %v%%", share(spread, of), leastSpread)
		}
	}
	if summaries == "" {
		t.Fatal("no file ran")
	}
	if path := os.Getenv("TIDEHOUSE_SQL_REPORT"); path != "" {
		Check(t, os.WriteFile(path, []byte(files+summaries), 0o600))
	}
	fmt.Print(summaries)
}

func TestSuiteStyleFilesGiveOneServersAnswers(t *testing.T) {
	t.Parallel()
	for _, l := range layouts {
		t.Run(l.name, func(t *testing.T) {
			if l.name != "split" {
				SkipUnlessLong(t)
			}
			runSuite(t, "testdata/suite", l.nodes(t), loggingReference(t), func(t *testing.T, v verdict) {
				Equal(t, "the difference", v.difference, "")
				Equal(t, "the refusals", strings.Join(v.refusals, "\n"), "")
				Equal(t, "statements where the reference departs from the hints", v.offScript, 0)
				if l.name != "mixed" {
					Equal(t, "some SELECT ran distributed", v.distributed > 0, l.name == "split")
				}
			})
		})
	}
}

func TestConformanceRunnerTellsAnswersApart(t *testing.T) {
	t.Parallel()
	nodes, plain := NodesOf(t, SpreadCluster(t).Admin, 3), loggingReference(t)
	// theirs is true only on the reference.
	_, port, _ := strings.Cut(plain.Addr, ":")
	const rows = " FROM numbers(6) "
	with := "WITH (SELECT getServerPort('http_port')) = " + port + " AS theirs, if(theirs, number, bitXor(number, 1)) AS n "
	for sql, want := range map[string]string{
		with + "SELECT n" + rows:                                                      "match",
		with + "SELECT n" + rows + "WHERE number < 5":                                 "different",
		with + "SELECT n" + rows + "ORDER BY number":                                  "different",
		with + "SELECT n" + rows + "ORDER BY intDiv(number, 2)":                       "match",
		with + "SELECT n" + rows + "ORDER BY intDiv(number, 3)":                       "different",
		with + "SELECT throwIf(theirs) -- { serverError 395 }":                        "different",
		"SELECT 1 SETTINGS dialect = 'kusto'; SELECT 2":                               "refused",
		"SELECT 1 SETTINGS dialect = 'kusto';" + with + "SELECT n" + rows + "LIMIT 1": "different",
	} {
		v := runSuiteFile(t, "file", splitSuiteFile(sql), nodes, plain)
		Equal(t, fmt.Sprintf("%s\n%+v", sql, v), v.outcome(), want)
		Equal(t, sql+": statements where the reference departs from the hints", v.offScript, 0)
	}
}

// runSuite runs each file of a folder as a subtest, which ends with judge.
func runSuite(t *testing.T, dir string, nodes []testcluster.Node, plain testcluster.Endpoint, judge func(*testing.T, verdict)) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.sql"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no .sql files in %s: %v", dir, err)
	}
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".sql")
		t.Run(name, func(t *testing.T) {
			text, err := os.ReadFile(path)
			Check(t, err)
			statements := splitSuiteFile(string(text))
			if slices.ContainsFunc(statements, func(s suiteStatement) bool { return serverWide.MatchString(s.sql) }) {
				defer Run(t, plain, "SYSTEM START MERGES", "SYSTEM START TTL MERGES")
				defer Run(t, nodes[0].Endpoint, "SYSTEM START MERGES")
			} else {
				t.Parallel()
			}
			judge(t, runSuiteFile(t, name, statements, nodes, plain))
		})
	}
}

// runSuiteFile needs a reference that is configured with suiteReference. It runs statements in a new database and session,
// each on the reference and then on the next node, or on the same node once the session holds something.
// It stops where the two may no longer hold the same data.
func runSuiteFile(t testing.TB, name string, statements []suiteStatement, nodes []testcluster.Node, plain testcluster.Endpoint) verdict {
	v := verdict{file: name}
	database := NewDatabase(t, nodes[0].Endpoint, plain)
	params := url.Values{
		"session_id": {database}, "session_timeout": {"600"}, "database": {database},
		"param_CLICKHOUSE_DATABASE": {database}, "param_CLICKHOUSE_DATABASE_1": {database + "_1"},
		"param_CLICKHOUSE_DATABASE_2": {database + "_2"},
		// An error then comes as a status, and a result holds no timings and no numbers that depend on the rows' order.
		"wait_end_of_query": {"1"}, "output_format_write_statistics": {"0"}, "output_format_pretty_row_numbers": {"0"},
	}
	send := func(e testcluster.Endpoint, sql string) testcluster.Reply {
		ctx, cancel := context.WithTimeout(t.Context(), StatementTimeout)
		defer cancel()
		reply, err := e.Do(ctx, testcluster.Request{SQL: sql, Params: params})
		if err != nil {
			return testcluster.Reply{Body: "no whole reply: " + err.Error()}
		}
		return reply
	}
	ask := func(sql string) (string, bool) {
		reply := send(plain, sql)
		return reply.Body, reply.Err() == nil
	}
	node, inSession := 0, false
	for _, s := range statements {
		if !inSession {
			node = (node + 1) % len(nodes)
		}
		inSession = inSession || s.changesSession()
		want, got := send(plain, s.sql), send(nodes[node].Endpoint, s.sql)
		if want.Status == 0 {
			t.Fatalf("%s:%d: the reference gave %s", name, s.line, want.Body)
		}
		if (want.Err() != nil || s.errors != nil) && !s.failedAsHinted(want) {
			v.offScript++
		}
		if s.startsWith("USE") && want.Err() == nil {
			params.Del("database") // It would override the session's.
		}
		if s.isRead() && s.startsWith("SELECT", "WITH", "FROM") && got.Err() == nil {
			v.selects++
			v.distributed += min(max(got.Nodes()-1, 0), 1)
			scattered := want.Err() == nil && nodesWithParts(t, plain, nodes[node].Endpoint, want) > 1
			if scattered {
				v.scattered++
			}
			if scattered && got.Nodes() <= 1 {
				reason := distribution(s.sql, func(sql string) testcluster.Reply { return send(nodes[node].Endpoint, sql) })
				v.unspread = append(v.unspread, unspreadSelect{s.line, s.sql, reason})
			}
		}
		problem := disagreement(got, want, sameRows(s.sql, ask))
		if problem == "" || got.Code != want.Code && s.failedAsHinted(got) && want.Err() != nil {
			continue
		}
		if got.Code != CodeNotImplemented || want.Code == CodeNotImplemented {
			ours, theirs := fromFirstDifference(got.Body, want.Body)
			v.difference = fmt.Sprintf("%s:%d: %s, on %d nodes\n%.1500s\n got: %.600s\nwant: %.600s", name, s.line, problem, got.Nodes(),
				s.sql, ours, theirs)
			break
		}
		v.refusals = append(v.refusals, strings.TrimSpace(got.Body))
		if !s.isRead() && want.Err() == nil {
			break
		}
	}
	for _, e := range []testcluster.Endpoint{nodes[0].Endpoint, plain} {
		// This only frees memory, and a file may have left something that prevents it.
		_, _ = e.Query(t.Context(), "DROP DATABASE IF EXISTS "+database)
	}
	return v
}

// fromFirstDifference leaves out the lines with which two long results both begin.
func fromFirstDifference(got, want string) (string, string) {
	same := 0
	for same < min(len(got), len(want)) && got[same] == want[same] {
		same++
	}
	if same = strings.LastIndexByte(got[:same], '\n') + 1; same > 200 {
		return "…\n" + got[same:], "…\n" + want[same:]
	}
	return got, want
}
