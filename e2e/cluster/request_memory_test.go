package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"net/url"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/ext"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// gibibyteNode starts a cluster of one node with 1 GiB.
func gibibyteNode(t *testing.T, env ...string) testcluster.Node {
	return NodesOf(t, StartCluster(t, testcluster.Options{Env: append(env, "TIDEHOUSE_MEMORY_BYTES=1GiB")}).Admin, 1)[0]
}

// wantPeakWithin checks the peaks of computed and its engine. computed's own may be a third of the node's memory.
func wantPeakWithin(t *testing.T, n testcluster.Node, memory int64) {
	t.Helper()
	if runtime.GOOS != "linux" {
		return
	}
	own, err := testcluster.PeakRSS(n.PID)
	Check(t, err)
	engines, err := testcluster.PeakRSS(enginePID(t, n))
	Check(t, err)
	t.Logf("peaks: computed %d MiB, its engine %d MiB", own>>20, engines>>20)
	if own > memory/3 || own+engines > memory {
		t.Errorf("computed took %d MiB and its engine %d, of the node's %d", own>>20, engines>>20, memory>>20)
	}
}

// atOnce runs step so many times in parallel.
func atOnce(t *testing.T, times int, step func() error) {
	var wg sync.WaitGroup
	for range times {
		wg.Go(func() {
			if err := step(); err != nil {
				t.Errorf("%.500s", err)
			}
		})
	}
	wg.Wait()
}

// patient lets a statement wait for its turn however slow the machine is.
func patient(pairs ...string) url.Values {
	params := url.Values{"queue_max_wait_ms": {"1000000"}}
	for i := 0; i < len(pairs); i += 2 {
		params.Set(pairs[i], pairs[i+1])
	}
	return params
}

func gives(ctx context.Context, e testcluster.Endpoint, r testcluster.Request, want string) error {
	reply, err := e.Do(ctx, r)
	if err == nil && (reply.Err() != nil || reply.Body != want) {
		err = fmt.Errorf("got HTTP %d and %q, want %q", reply.Status, reply.Body, want)
	}
	return err
}

func TestRequestsKeepToTheNodesMemory(t *testing.T) {
	t.Parallel()
	node := gibibyteNode(t)
	t.Run("external tables", func(t *testing.T) { uploadAtOnce(t, node, 10, 30) })
	t.Run("long statements", func(t *testing.T) { sendLongStatements(t, node, 3, 2<<20) })
	t.Run("headers that never end", func(t *testing.T) {
		start := []byte("GET /?query=" + strings.Repeat("1", 1<<20))
		var refused atomic.Bool
		for range 400 {
			conn, err := net.Dial("tcp", node.Addr)
			Check(t, err)
			defer conn.Close()
			_, _ = conn.Write(start) // It may be refused halfway.
			go func() {
				if answer, _ := io.ReadAll(conn); bytes.Contains(answer, []byte("memory for headers. (TOO_MANY_SIMULTANEOUS_QUERIES)")) {
					refused.Store(true)
				}
			}()
		}
		WantResult(t, node.Endpoint, "SELECT 1", "1")
		wantPeakWithin(t, node, 1<<30)
		Eventually(t, func(context.Context) error {
			if !refused.Load() {
				return errors.New("no client was told that there is no memory for its headers")
			}
			return nil
		})
	})
}

func TestLongAHundredUploadsKeepToTheNodesMemory(t *testing.T) {
	SkipUnlessLong(t)
	uploadAtOnce(t, gibibyteNode(t), 100, 60)
}

func TestLongStatementsOf16MiBKeepToTheNodesMemory(t *testing.T) {
	SkipUnlessLong(t)
	sendLongStatements(t, gibibyteNode(t), 4, 16<<20)
}

// uploadAtOnce sends so many external tables over HTTP, and then over the native protocol.
func uploadAtOnce(t *testing.T, node testcluster.Node, uploads, megabytes int) {
	const sql = "SELECT sum(length(s)) FROM sent"
	row, rows := strings.Repeat("x", 999), megabytes*1000
	var form bytes.Buffer
	w := multipart.NewWriter(&form)
	file, err := w.CreateFormFile("sent", "sent.tsv")
	Check(t, err)
	fmt.Fprint(file, strings.Repeat(row+"\n", rows))
	Check(t, w.Close())
	bystander := Repeat(t, Answers(node.Endpoint, "SELECT sleep(0.1)", "0"))
	atOnce(t, uploads, func() error {
		return gives(t.Context(), node.Endpoint, testcluster.Request{
			SQL: sql, Params: patient("sent_structure", "s String"), Body: bytes.NewReader(form.Bytes()),
			Header: http.Header{"Content-Type": {w.FormDataContentType()}},
		}, fmt.Sprintln(rows*len(row)))
	})
	wantPeakWithin(t, node, 1<<30)

	table, err := ext.NewTable("sent", ext.Column("s", "String"))
	Check(t, err)
	for range rows {
		Check(t, table.Append(row))
	}
	atOnce(t, min(uploads, 20), func() error { // The driver copies the table for each.
		conn, err := clickhouse.Open(&clickhouse.Options{
			Addr: []string{node.Native}, Settings: clickhouse.Settings{"queue_max_wait_ms": 1000000},
			Compression: &clickhouse.Compression{Method: clickhouse.CompressionLZ4},
		})
		if err != nil {
			return err
		}
		defer conn.Close()
		var sum uint64
		err = conn.QueryRow(clickhouse.Context(t.Context(), clickhouse.WithExternalTable(table)), sql).Scan(&sum)
		if err == nil && sum != uint64(rows*len(row)) {
			err = fmt.Errorf("the sum is %d", sum)
		}
		return err
	})
	bystander.Stop()
	wantPeakWithin(t, node, 1<<30)
}

// sendLongStatements sends so many at once of each kind, each of nearly size bytes.
func sendLongStatements(t *testing.T, node testcluster.Node, times, size int) {
	e, params := InNewDatabase(t, node.Endpoint), patient("max_query_size", fmt.Sprint(size))
	Run(t, e, "CREATE TABLE t (n UInt64) ENGINE = MergeTree ORDER BY n")
	items := (size - 100) / len("(1000000000000),")
	var list, values strings.Builder
	for i := range items {
		// The engine takes over 1 KB for each item of a list, and could not run a full one. So most are in comments.
		if i%32 == 0 {
			fmt.Fprintf(&list, "%d,", 1_000_000_000_000+i)
		} else {
			fmt.Fprintf(&list, "/*%012d*/", i)
		}
		fmt.Fprintf(&values, "(%d),", 1_000_000_000_000+i)
	}
	atOnce(t, times, func() error {
		return gives(t.Context(), e, testcluster.Request{SQL: "INSERT INTO t VALUES " + values.String() + "(1)", Params: params}, "")
	})
	sql, want := "SELECT count() FROM t WHERE n IN ("+list.String()+"2)", times*((items+31)/32)
	atOnce(t, times, func() error {
		return gives(t.Context(), e, testcluster.Request{SQL: sql, Params: params}, fmt.Sprintln(want))
	})
	native, err := clickhouse.Open(&clickhouse.Options{
		Addr: []string{node.Native}, Auth: clickhouse.Auth{Database: e.Database}, MaxOpenConns: times,
		Settings: clickhouse.Settings{"queue_max_wait_ms": 1000000, "max_query_size": size},
	})
	Check(t, err)
	defer native.Close()
	atOnce(t, times, func() error {
		var count uint64
		if err := native.QueryRow(t.Context(), sql).Scan(&count); err != nil || count != uint64(want) {
			return errors.Join(fmt.Errorf("the count is %d over the native protocol", count), err)
		}
		return nil
	})
	wantPeakWithin(t, node, 1<<30)
	// No text has more tokens. The engine stops at the second.
	atOnce(t, times, func() error {
		reply, err := e.Do(t.Context(), testcluster.Request{SQL: "SELECT " + strings.Repeat(",", size-100), Params: params})
		if err == nil && reply.Code != 62 && reply.Code != CodeMemoryLimit {
			err = fmt.Errorf("commas gave %q", reply.Body)
		}
		return err
	})
	// These take the engine to its own limit, beside which the pages of its code are resident.
	if own, err := testcluster.PeakRSS(node.PID); err == nil && own > 1<<30/3 {
		t.Errorf("commas took computed to %d MiB", own>>20)
	}
}

func TestStalledClientsKeepNobodyOut(t *testing.T) {
	t.Parallel()
	stallClients(t, gibibyteNode(t, "TIDEHOUSE_MAX_CONCURRENT_QUERIES=1"), 1)
}

func TestLongManyStalledClientsKeepNobodyOut(t *testing.T) {
	SkipUnlessLong(t)
	stallClients(t, gibibyteNode(t), 20)
}

// stallClients lets so many clients stall in each of four ways, and runs statements beside them.
func stallClients(t *testing.T, node testcluster.Node, each int) {
	e := node.Endpoint
	Run(t, e, "CREATE TABLE t (n UInt64) ENGINE = MergeTree ORDER BY n")
	const endless = "SELECT rand64() FROM system.numbers SETTINGS queue_max_wait_ms = 80000"
	// The slow client reads 100 kB a second.
	const slowRows = 3_000_000
	slow, err := e.Open(t.Context(), testcluster.Request{SQL: fmt.Sprintf("SELECT number FROM numbers(%d) FORMAT RowBinary", slowRows)})
	Check(t, err)
	defer slow.Body.Close()
	var read int64
	reading := Repeat(t, func(context.Context) error {
		time.Sleep(100 * time.Millisecond)
		n, err := io.CopyN(io.Discard, slow.Body, 10_000)
		read += n
		return err
	})

	sendHTTP := func(head, body string) {
		conn, err := net.Dial("tcp", node.Addr)
		Check(t, err)
		t.Cleanup(func() { conn.Close() })
		fmt.Fprintf(conn, "POST /?%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %s", head, body)
	}
	for way, stall := range map[string]func(mark string){
		"reads HTTP": func(mark string) { sendHTTP("query="+url.QueryEscape(mark+endless), "0\r\n\r\n") },
		"sends HTTP": func(mark string) {
			sendHTTP("query="+url.QueryEscape(mark+"INSERT INTO t FORMAT TSV"), "100000000\r\n\r\n"+strings.Repeat("1\n", 150_000))
		},
		"reads native": func(mark string) { DialRaw(t, node.Native, "", 54460, false).Query(mark+endless, nil) },
		"sends native": func(mark string) { DialRaw(t, node.Native, "", 54460, false).Query(mark+"INSERT INTO t VALUES", nil) },
	} {
		t.Log("a client that no longer", way)
		for range each {
			stall("/* " + way + " */")
		}
		Eventually(t, Answers(e, "SELECT count() FROM system.processes WHERE startsWith(query, '/* "+way+" */')", fmt.Sprint(each)))
		WantResult(t, e, "SELECT count() FROM t SETTINGS queue_max_wait_ms = 45000", "0")
	}
	Run(t, e, "INSERT INTO t SELECT 1")
	WantResult(t, e, "SELECT count() FROM system.query_log WHERE startsWith(query, '/*') AND exception_code NOT IN (0, 209)", "0")
	reading.Stop()
	rest, err := io.Copy(io.Discard, slow.Body)
	Check(t, err)
	Equal(t, "bytes that the slow client got", read+rest, 8*slowRows)
	wantPeakWithin(t, node, 1<<30)
}
