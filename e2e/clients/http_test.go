package clients

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestGETOnlyReads(t *testing.T) {
	t.Parallel()
	e := WithNumbers(t)
	for _, sql := range []string{
		"INSERT INTO t VALUES (1)", "WITH 1 AS x INSERT INTO t SELECT x", "INSERT INTO t SETTINGS readonly = 0 VALUES (1)",
		"DROP TABLE t", "CREATE TABLE u AS t", "DROP DATABASE " + e.Database,
	} {
		WantError(t, Do(t, e, testcluster.Request{Method: http.MethodGet, SQL: sql}), CodeReadOnly)
	}
	reply := Succeed(t, e, testcluster.Request{
		Method: http.MethodGet, SQL: "SELECT count() FROM t WHERE n >= {least:UInt64}",
		Params: url.Values{"param_least": {"0"}, "max_threads": {"1"}},
	})
	Equal(t, "rows", reply.Body, "1000\n")
	WantResult(t, e, "SHOW TABLES", "t")
}

func TestStatementMayContinueInTheBody(t *testing.T) {
	t.Parallel()
	e := WithNumbers(t)
	Succeed(t, e, testcluster.Request{SQL: "INSERT INTO t", Body: strings.NewReader("VALUES (2000)")})
	Succeed(t, e, testcluster.Request{SQL: "INSERT INTO t VALUES", Body: strings.NewReader("(3000)" + strings.Repeat(",(1)", 100_000))})
	reply := Succeed(t, e, testcluster.Request{SQL: "SELECT count(), max(n)", Body: strings.NewReader("FROM t")})
	Equal(t, "result", reply.Body, "101002\t3000\n")
}

func TestRepliesCarryClickHousesHeaders(t *testing.T) {
	t.Parallel()
	e := WithNumbers(t)
	summary := func(reply testcluster.Reply) (fields map[string]string) {
		Check(t, json.Unmarshal([]byte(reply.Header.Get("X-ClickHouse-Summary")), &fields))
		return fields
	}
	query := testcluster.Request{
		SQL: "SELECT sum(n) AS total FROM t", Params: url.Values{"query_id": {e.Database}, "wait_end_of_query": {"1"}},
		Header: http.Header{"X-Clickhouse-Format": {"CSVWithNames"}, "X-Clickhouse-Database": {e.Database}},
	}
	before := Succeed(t, e.In(""), query)
	Equal(t, "body", before.Body, "\"total\"\n499500\n")
	Equal(t, "rows read", summary(before)["read_rows"], "1000")
	for name, want := range map[string]string{
		"Content-Type": "text/csv; charset=UTF-8; header=present", "X-ClickHouse-Format": "CSVWithNames",
		"X-ClickHouse-Query-Id": e.Database, "X-ClickHouse-Timezone": "UTC", "X-Tidehouse-Nodes": "3",
	} {
		Equal(t, name, before.Header.Get(name), want)
	}
	Contains(t, "the server's name", before.Header.Get("X-ClickHouse-Server-Display-Name"), "node-")

	Equal(t, "rows written", summary(Succeed(t, e, testcluster.Request{SQL: "INSERT INTO t VALUES (1), (2)"}))["written_rows"], "2")
	if after := Succeed(t, e, query); after.Version() <= before.Version() {
		t.Errorf("the version went from %d to %d over an insert", before.Version(), after.Version())
	}
	for _, sql := range []string{"CREATE TABLE u AS t", "DROP TABLE missing", "SELECT missing"} {
		reply := Do(t, e, testcluster.Request{SQL: sql, Params: url.Values{"query_id": {e.Database}}})
		Equal(t, "query id of "+sql, reply.Header.Get("X-ClickHouse-Query-Id"), e.Database)
	}
}

func TestExternalDataJoinsTables(t *testing.T) {
	t.Parallel()
	e := WithNumbers(t)
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	Check(t, form.WriteField("param_extra", "100"))
	file, err := form.CreateFormFile("picked", "picked.csv")
	Check(t, err)
	_, err = io.WriteString(file, "3,three\n500,many\n7000,none\n")
	Check(t, err)
	Check(t, form.Close())
	reply := Succeed(t, e, testcluster.Request{
		SQL:    "SELECT n + {extra:UInt8}, word FROM t JOIN picked USING n ORDER BY n",
		Params: url.Values{"picked_structure": {"n UInt64, word String"}, "picked_format": {"CSV"}},
		Header: http.Header{"Content-Type": {form.FormDataContentType()}}, Body: &body,
	})
	Equal(t, "result", reply.Body, "103\tthree\n600\tmany\n")
}

func TestResultsStream(t *testing.T) {
	t.Parallel()
	e := WithNumbers(t)
	// The query never ends, so whatever arrives was streamed.
	resp, err := e.Open(t.Context(), testcluster.Request{SQL: "SELECT number FROM system.numbers WHERE number NOT IN (SELECT n FROM t) SETTINGS max_threads = 1"})
	Check(t, err)
	defer resp.Body.Close()
	lines := bufio.NewScanner(resp.Body)
	for range 500_000 {
		if !lines.Scan() {
			t.Fatalf("the result ended: %v", lines.Err())
		}
	}
	Equal(t, "line 500000", lines.Text(), "500999")
}

func TestExceptionInMidStreamBreaksTheResponse(t *testing.T) {
	t.Parallel()
	e := WithNumbers(t)
	for name, from := range map[string]string{"one node": "numbers(2e6)", "spread": "numbers(2e6) WHERE number NOT IN (SELECT n FROM t)"} {
		reply, err := e.Do(t.Context(), testcluster.Request{SQL: "SELECT number, throwIf(number = 1500000, 'late') FROM " + from + " SETTINGS max_threads = 1"})
		if err == nil || reply.Status != http.StatusOK {
			t.Fatalf("%s: want a 200 that breaks off, got HTTP %d and %v", name, reply.Status, err)
		}
		tag := reply.Header.Get("X-ClickHouse-Exception-Tag")
		rows, exception, _ := strings.Cut(reply.Body, "\r\n__exception__\r\n"+tag+"\r\n")
		Equal(t, name+": times that a row was sent", strings.Count(rows, "\n2000\t0\n"), 1)
		Equal(t, name+": exceptions", strings.Count(exception, "Code: 395."), 1)
		Contains(t, name+": the exception", exception, "late", " "+tag+"\r\n__exception__\r\n")
	}
	reply := Do(t, e, testcluster.Request{SQL: "SELECT number, throwIf(number = 1500000) FROM numbers(2e6)", Params: url.Values{"wait_end_of_query": {"1"}}})
	WantError(t, reply, CodeThrowIf)
	// This one fails after more than the engine keeps in memory.
	WantError(t, Do(t, e, testcluster.Request{
		SQL:    "SELECT repeat('x', 100), throwIf(number = 400000) FROM numbers(5e5) SETTINGS max_threads = 1 FORMAT JSON",
		Params: url.Values{"wait_end_of_query": {"1"}, "http_write_exception_in_output_format": {"1"}},
	}), CodeThrowIf)
	reply = Succeed(t, e, testcluster.Request{SQL: "SELECT number FROM numbers(3e6)", Params: url.Values{"wait_end_of_query": {"1"}, "readonly": {"1"}}})
	Equal(t, "awaited rows", strings.Count(reply.Body, "\n"), 3_000_000)
}

func TestWrongCredentialsAreRefused(t *testing.T) {
	t.Parallel()
	c := StartCluster(t, testcluster.Options{Password: "right", Secret: "cluster secret"})
	anonymous := testcluster.Endpoint{Addr: c.Addr}
	ways := func(user, password string) []testcluster.Request {
		basic := &http.Request{Header: http.Header{}}
		basic.SetBasicAuth(user, password)
		return []testcluster.Request{
			{Header: basic.Header},
			{Params: url.Values{"user": {user}, "password": {password}}},
			{Header: http.Header{"X-Clickhouse-User": {user}, "X-Clickhouse-Key": {password}}},
		}
	}
	for _, r := range ways("default", "right") {
		r.SQL = "SELECT currentUser()"
		Equal(t, "user", Succeed(t, anonymous, r).Body, "default\n")
	}
	for _, wrong := range [][2]string{{"default", "wrong"}, {"default", ""}, {"other", "right"}} {
		for _, r := range ways(wrong[0], wrong[1]) {
			r.SQL = "CREATE DATABASE unwanted"
			WantError(t, Do(t, anonymous, r), CodeAuthentication)
		}
	}
	WantResult(t, c.Endpoint, "EXISTS DATABASE unwanted", "0")
	Check(t, anonymous.Ping(t.Context()))

	NodesOf(t, c.Admin, 1)
	output, err := Lab.Run(t.Context(), []string{"TIDEHOUSE_SECRET=wrong"}, "scale", "2", "--admin", c.Admin.Addr)
	WantFailure(t, output, err, "TIDEHOUSE_SECRET")
}

func TestExceptionInACompressedStreamShowsTheUsersNames(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, DefaultCluster(t).Endpoint)
	Run(t, e, "CREATE TABLE t ENGINE = MergeTree ORDER BY n AS SELECT number AS n FROM numbers(1e6)")
	reply, err := e.Do(t.Context(), testcluster.Request{
		SQL: "SELECT n FROM t PREWHERE NOT throwIf(n = 900000, 'in _th_m_1.t') SETTINGS max_threads = 1", Header: http.Header{"Accept-Encoding": {"gzip"}},
	})
	if err == nil {
		t.Error("the response did not break off")
	}
	unzipped, err := gzip.NewReader(strings.NewReader(reply.Body))
	Check(t, err)
	text, _ := io.ReadAll(unzipped)
	_, exception, _ := strings.Cut(string(text), "__exception__")
	if Contains(t, "the exception", exception, "Code: 395.", e.Database+".t"); strings.Contains(exception, "_th_") {
		t.Errorf("an internal name shows: %s", exception)
	}
}
