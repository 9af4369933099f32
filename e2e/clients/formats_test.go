package clients

import (
	"encoding/hex"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestEveryFormatWorksAsOnOneServer(t *testing.T) {
	t.Parallel()
	ours, plain := SpreadCluster(t).Endpoint, Reference(t)
	database := NewDatabase(t, ours, plain)
	ours, plain = ours.In(database), plain.In(database)
	for _, e := range []testcluster.Endpoint{ours, plain} {
		Run(t, e, "CREATE TABLE source (id Int32, s String, x Float64) ENGINE = MergeTree ORDER BY id",
			`INSERT INTO source VALUES (1, 'plain', 0.5), (2, 'a,"b"\t;ü', -2), (3, 'it''s (x)', 1e10)`)
	}
	// These put a time, a random marker or the course of the query into their output.
	unsteady := map[string]bool{"Avro": true, "JSONEachRowWithProgress": true, "JSONStringsEachRowWithProgress": true, "JSONCompactEachRowWithProgress": true, "JSONCompactStringsEachRowWithProgress": true}
	// What follows the count of rows in JSON and XML describes the run. sql/testdata/queries.sql covers it.
	statistics := regexp.MustCompile(`(?s)["<](rows_before_limit_at_least|statistics)[">].*`)
	const rows = "SELECT * FROM source ORDER BY id"
	want, written, roundTrips := Run(t, plain, rows), 0, 0
	for i, line := range strings.Split(Run(t, plain, "SELECT name, is_input FROM system.formats WHERE is_output ORDER BY name"), "\n") {
		format, isInput, _ := strings.Cut(line, "\t")
		// Each format's rows have their own ids, so that one table can take them all back.
		out := testcluster.Request{SQL: fmt.Sprintf("SELECT toInt32(source.id + %d) AS id, s, x FROM source ORDER BY id FORMAT %s", i*10, format)}
		theirs, err := plain.Do(t.Context(), out)
		if err != nil || theirs.Err() != nil {
			continue // It needs a schema, a template or other columns.
		}
		got := Do(t, ours, out)
		if got.Err() != nil || statistics.ReplaceAllString(got.Body, "") != statistics.ReplaceAllString(theirs.Body, "") && !unsteady[format] {
			t.Errorf("output as %s: HTTP %d\n got: %.300q\nwant: %.300q", format, got.Status, got.Body, theirs.Body)
			continue
		}
		Equal(t, "Content-Type of "+format, got.Header.Get("Content-Type"), theirs.Header.Get("Content-Type"))
		if written++; isInput != "1" {
			continue
		}
		load := func(e testcluster.Endpoint) (string, error) {
			Run(t, e, "CREATE TABLE IF NOT EXISTS back AS source")
			if err := Do(t, e, testcluster.Request{SQL: "INSERT INTO back FORMAT " + format, Body: strings.NewReader(got.Body)}).Err(); err != nil {
				return "", err
			}
			return e.Query(t.Context(), fmt.Sprintf("SELECT id %% 10, s, x FROM back WHERE intDiv(id, 10) = %d ORDER BY id", i))
		}
		if back, _ := load(plain); back != want {
			continue // One server cannot read this format's output back either.
		}
		roundTrips++
		if back, err := load(ours); back != want {
			t.Errorf("input as %s: %v\n got: %q\nwant: %q", format, err, back, want)
		}
	}
	t.Logf("%d formats written, %d read back", written, roundTrips)
	if written < 70 || roundTrips < 35 {
		t.Error("too few formats were tried")
	}
}

// The reference compresses and decompresses, so that no code is shared with what is tested.
func TestEveryCompressionWorksBothWays(t *testing.T) {
	t.Parallel()
	type way struct{ ask, send testcluster.Request }
	ways := map[string]way{"blocks": {
		ask:  testcluster.Request{Params: url.Values{"compress": {"1"}}},
		send: testcluster.Request{Params: url.Values{"decompress": {"1"}}},
	}}
	for _, encoding := range []string{"gzip", "deflate", "br", "xz", "zstd", "lz4", "snappy"} {
		ways[encoding] = way{
			ask:  testcluster.Request{Params: url.Values{"enable_http_compression": {"1"}}, Header: http.Header{"Accept-Encoding": {encoding}}},
			send: testcluster.Request{Header: http.Header{"Content-Encoding": {encoding}}},
		}
	}
	for name, w := range ways {
		t.Run(name, func(t *testing.T) {
			ours, plain := InNewDatabase(t, SpreadCluster(t).Endpoint), InNewDatabase(t, Reference(t))
			ask := func(e testcluster.Endpoint, sql string) testcluster.Reply {
				w.ask.SQL = sql
				reply := Succeed(t, e, w.ask)
				Equal(t, "Content-Encoding", reply.Header.Get("Content-Encoding"), w.send.Header.Get("Content-Encoding"))
				return reply
			}
			send := func(e testcluster.Endpoint, sql, body string) testcluster.Reply {
				w.send.SQL, w.send.Body = sql, strings.NewReader(body)
				return Do(t, e, w.send)
			}
			const create, insert = "CREATE TABLE t (n UInt64) ENGINE = MergeTree ORDER BY n", "INSERT INTO t FORMAT TSV"
			Run(t, ours, create)
			Run(t, plain, create)

			data := ask(plain, "SELECT number FROM numbers(100000)").Body
			if send(ours, insert, data[:len(data)-20]).Err() == nil {
				t.Error("a stream that lacks its end was accepted")
			}
			Check(t, send(ours, insert, data).Err())
			const total, want = "SELECT count(), sum(n) FROM t", "100000\t4999950000"
			Equal(t, "the result of a compressed statement", send(ours, "", ask(plain, "SELECT '"+total+"'").Body).Body, want+"\n")

			Check(t, send(plain, insert, ask(ours, "SELECT n FROM t").Body).Err())
			WantResult(t, plain, total, want)

			w.ask.SQL = "SELECT missing FROM t"
			if reply := Do(t, ours, w.ask); reply.Header.Get("Content-Encoding") == "" {
				WantError(t, reply, 47, "missing")
			} else {
				Equal(t, "error code", reply.Code, 47)
			}
		})
	}
}

// ClickHouse reads bzip2 in requests, but never answers with it.
func TestBzip2RequestIsRead(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, DefaultCluster(t).Endpoint)
	Run(t, e, "CREATE TABLE t (n UInt64) ENGINE = MergeTree ORDER BY n")
	Succeed(t, e, testcluster.Request{
		SQL: "INSERT INTO t FORMAT TSV", Header: http.Header{"Content-Encoding": {"bz2"}},
		Body: hex.NewDecoder(strings.NewReader("425a6839314159265359c4680e65000001c80000103820200030cd00c346a0f7177245385090c4680e65")),
	})
	WantResult(t, e, "SELECT n FROM t ORDER BY n", "1\n2\n39")
}
