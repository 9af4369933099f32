package sql

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func lines(count int) []byte {
	var text []byte
	for i := range count {
		text = fmt.Appendln(text, i)
	}
	return text
}

func TestLateMalformedRowChangesNothing(t *testing.T) {
	t.Parallel()
	s3 := NewProxy(t, NewStorage(t))
	c := StartCluster(t, testcluster.Options{Storage: &s3.Storage})
	PauseMaintenance(t, c.Endpoint)
	Run(t, c.Endpoint, "CREATE TABLE t (id UInt64, s String CODEC(NONE)) ENGINE = MergeTree ORDER BY id", "INSERT INTO t VALUES (1, 'kept')")
	s3.Reset()

	// Good rows go on until some of them are in S3.
	body, feed := io.Pipe()
	defer body.Close()
	go func() {
		block := bytes.Repeat([]byte("7\t"+strings.Repeat("x", 1000)+"\n"), 1000)
		for sent := 0; sent < 1<<30 && len(s3.Requests(testcluster.Writes(layout.Packs))) == 0; sent += len(block) {
			if _, err := feed.Write(block); err != nil {
				return
			}
		}
		_, _ = io.WriteString(feed, "seven\tmalformed\n8\tgood again\n")
		feed.Close()
	}()
	reply := Do(t, c.Endpoint, testcluster.Request{SQL: "INSERT INTO t FORMAT TSV", Body: body, Params: url.Values{"min_insert_block_size_bytes": {"8000000"}}})
	WantError(t, reply, CodeCannotParseInput, "seven")
	if len(s3.Requests(testcluster.Writes(layout.Packs))) == 0 {
		t.Error("nothing was uploaded before the malformed row")
	}
	Run(t, c.Endpoint, "INSERT INTO t VALUES (2, 'next')")
	WantResult(t, c.Endpoint, "SELECT * FROM t ORDER BY id LIMIT 5", "1\tkept\n2\tnext")
}

// Each request ends at the end of a row, so what has arrived could pass for a whole insert.
func TestClientThatHangsUpChangesNothing(t *testing.T) {
	t.Parallel()
	c := DefaultCluster(t)
	database := NewDatabase(t, c.Endpoint)
	Run(t, c.In(database), "CREATE TABLE t (n UInt64) ENGINE = MergeTree ORDER BY n")
	target := "/?" + url.Values{"database": {database}, "query": {"INSERT INTO t FORMAT TSV"}, "min_insert_block_size_rows": {"50000"}, "max_insert_block_size": {"50000"}}.Encode()
	// The first fits what a node reads before it starts the insert, and the second is streamed.
	for _, rows := range [][]byte{lines(10), lines(300_000)} {
		var unfinished bytes.Buffer
		zip := gzip.NewWriter(&unfinished)
		_, err := zip.Write(rows)
		Check(t, errors.Join(err, zip.Flush()))
		cutShort := unfinished.String()
		Check(t, zip.Close())
		for name, rest := range map[string]string{
			"plain":        fmt.Sprintf("Content-Length: %d\r\n\r\n%s", 2*len(rows), rows),
			"chunked":      fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n", len(rows), rows),
			"gzip":         fmt.Sprintf("Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%s", 2*len(cutShort), cutShort),
			"gzip, whole":  fmt.Sprintf("Content-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n", unfinished.Len(), &unfinished),
			"gzip, broken": fmt.Sprintf("Content-Encoding: gzip\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", len(cutShort), cutShort),
		} {
			for _, addr := range []string{c.Addr, NodesOf(t, c.Admin, 2)[0].Addr} {
				conn, err := net.Dial("tcp", addr)
				Check(t, err)
				Check(t, conn.SetDeadline(time.Now().Add(StatementTimeout)))
				_, err = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: %s\r\n%s", target, addr, rest)
				Check(t, err)
				// Closing only this half shows when the server is done with the request.
				Check(t, conn.(*net.TCPConn).CloseWrite())
				reply, err := io.ReadAll(conn)
				conn.Close()
				if errors.Is(err, os.ErrDeadlineExceeded) || bytes.HasPrefix(reply, []byte("HTTP/1.1 200")) {
					t.Errorf("%s, %d bytes, to %s: the reply is %.200q (%v)", name, len(rows), addr, reply, err)
				}
				Equal(t, "rows after "+name, Run(t, c.In(database), "SELECT count() FROM t"), "0")
			}
		}
	}
	for _, n := range NodesOf(t, c.Admin, 2) {
		Run(t, n.In(database), "INSERT INTO t VALUES (5)")
	}
	WantResult(t, c.In(database), "SELECT count(), sum(n) FROM t", "2\t10")
}

func TestUnsupportedSQLIsRefusedByName(t *testing.T) {
	t.Parallel()
	e := WithNumbers(t)
	for sql, name := range map[string]string{
		"CREATE QUOTA q": "CREATE QUOTA",
		"CREATE MATERIALIZED VIEW v REFRESH EVERY 1 HOUR ENGINE = Memory AS SELECT 1":            "refreshable",
		"CREATE DICTIONARY d (n UInt64) PRIMARY KEY n SOURCE(NULL()) LAYOUT(FLAT()) LIFETIME(0)": "Dictionary source NULL",
		"GRANT SELECT(n) ON t TO default":                                                        "A grant on columns",
		"CREATE TABLE k (n UInt64) ENGINE = RabbitMQ":                                            "RabbitMQ",
	} {
		WantError(t, Do(t, e, testcluster.Request{SQL: sql}), CodeNotImplemented, name, "not supported")
	}
	for _, settings := range []string{"buckets = 0", "buckets = 100000", "bucket_by = 'v'", "bucket_by = 'missing'"} {
		reply := Do(t, e, testcluster.Request{SQL: "CREATE TABLE bad (k UInt8, v UInt8) ENGINE = ReplacingMergeTree ORDER BY k SETTINGS " + settings})
		if reply.Code == 0 {
			t.Errorf("%s was accepted", settings)
		}
	}
	WantResult(t, e, "SHOW TABLES", "t")
}

func TestSQLCannotReadFilesOrRunPrograms(t *testing.T) {
	t.Parallel()
	const content = "only-for-the-test"
	c := DefaultCluster(t)
	e := InNewDatabase(t, NodesOf(t, c.Admin, 2)[0].Endpoint)
	Run(t, e, "CREATE TABLE t (s String) ENGINE = MergeTree ORDER BY s")
	// The engine's own folder is the one place that its confinement leaves open.
	engineDirs, err := filepath.Glob(filepath.Join(c.NodeDir("node-1"), "*", "engine"))
	if err != nil || len(engineDirs) != 1 {
		t.Fatalf("the engine's folder: %v (%v)", engineDirs, err)
	}
	for _, dir := range []string{t.TempDir(), engineDirs[0]} {
		file, program, made := filepath.Join(dir, "private.txt"), filepath.Join(dir, "program.sh"), filepath.Join(dir, "made")
		Check(t, os.WriteFile(file, []byte(content+" ${data}\n"), 0o600))
		Check(t, os.WriteFile(program, []byte("#!/bin/sh\necho "+content+" | tee "+made+"\n"), 0o700))
		fill := strings.NewReplacer("$FILE", file, "$PROGRAM", program, "$MADE", made)
		refused := func(r testcluster.Request) {
			r.SQL = fill.Replace(r.SQL)
			reply := Do(t, e, r)
			if reply.Code == 0 || strings.Contains(reply.Body, content) {
				t.Errorf("%s: HTTP %d: %.300s", r.SQL, reply.Status, reply.Body)
			}
		}
		for _, sql := range []string{
			"SELECT * FROM file('$FILE', LineAsString)",
			"SELECT file('$FILE')",
			"SELECT file('$FILE', 'otherwise')",
			"INSERT INTO t SELECT * FROM file('$FILE', LineAsString)",
			"INSERT INTO t VALUES (file('$FILE'))",
			"INSERT INTO t FROM INFILE '$FILE' FORMAT LineAsString",
			"CREATE TABLE f (s String) ENGINE = File(LineAsString, '$FILE')",
			"SELECT * FROM executable('$PROGRAM', LineAsString, 's String')",
			"CREATE TABLE x (s String) ENGINE = Executable('$PROGRAM', LineAsString)",
			"SELECT 1 AS n FORMAT Template SETTINGS format_template_resultset = '$FILE', format_template_row_format = '${n:CSV}'",
			"SELECT 1 INTO OUTFILE '$MADE'",
			"INSERT INTO FUNCTION file('$MADE', TSV) SELECT 1",
		} {
			refused(testcluster.Request{SQL: sql})
		}
		refused(testcluster.Request{SQL: "SELECT 1 AS n FORMAT Template", Params: url.Values{"format_template_resultset": {file}, "format_template_row_format": {"${n:CSV}"}}})
		refused(testcluster.Request{SQL: "INSERT INTO t VALUES", Body: strings.NewReader(strings.Repeat("('x'),", 100_000) + "(file('" + file + "'))")})

		// It does not matter whether the definition or the insert is refused.
		Do(t, e, testcluster.Request{SQL: fill.Replace("CREATE OR REPLACE TABLE d (n UInt8, s String DEFAULT file('$FILE')) ENGINE = MergeTree ORDER BY n")})
		refused(testcluster.Request{SQL: "INSERT INTO d (n) VALUES (1)"})

		if _, err := os.Stat(made); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("SQL has made %s (%v)", made, err)
		}
	}
	WantResult(t, e, "SELECT count() FROM t", "0")
}
