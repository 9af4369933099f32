package pipeline

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidehouse/tidehouse/internal/clickhouse/enginelib"
	"github.com/tidehouse/tidehouse/internal/clickhouse/plainengine"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/load"
	"github.com/tidehouse/tidehouse/internal/net/kafkaconn"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startEngine(t *testing.T) sqlclient.Client {
	library, err := enginelib.Find(t.Context(), "", os.Stderr)
	check(t, err)
	p, err := plainengine.Start(t.Context(), library, t.TempDir(), "")
	check(t, err)
	t.Cleanup(func() { p.Stop() })
	return sqlclient.Client{Addr: p.HTTP}
}

// topicOf starts a broker whose topic holds the values, and returns a client that produces to it.
func topicOf(t *testing.T, values []string, opts ...kgo.Opt) (Request, *kgo.Client) {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "my.topic"), kfake.AllowAutoTopicCreation())
	check(t, err)
	t.Cleanup(broker.Close)
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(broker.ListenAddrs()...), kgo.DefaultProduceTopic("my.topic"))...)
	check(t, err)
	t.Cleanup(client.Close)
	produce(t, client, values...)
	return Request{Kafka: kafkaconn.Config{Brokers: broker.ListenAddrs()}, Topic: "my.topic"}, client
}

func produce(t *testing.T, client *kgo.Client, values ...string) {
	var records []*kgo.Record
	for _, v := range values {
		records = append(records, kgo.StringRecord(v))
	}
	check(t, client.ProduceSync(t.Context(), records...).FirstErr())
}

// many repeats a message, with its number in place of # and one of two letters in place of ~.
func many(n int, pattern string) (values []string) {
	for i := range n {
		values = append(values, strings.NewReplacer("#", fmt.Sprint(i), "~", string(rune('a'+i%2))).Replace(pattern))
	}
	return values
}

func TestDesign(t *testing.T) {
	engine := startEngine(t)
	const kafkaTime = "kafka_time DateTime, "
	for name, c := range map[string]struct {
		good, bad []string
		want      string
	}{
		"JSON among bad messages": {
			good: many(100, `{"at": "2026-01-02T03:04:05Z", "site": "~", "n": #, "geo": {"lat": 1.5}}`),
			bad: []string{
				`{"at": "2026`, "oops", "\xff\x00", `7`, `{}`, `{"ping": true}`, `{"n": "many"}`, `{"n": {"a": 1}}`,
				`{"n": 1, "at": "2026-13-45"}`, `{"n": 1, "geo": {"lat": "north"}}`, `{"n": 1, "n": 2}`,
			},
			want: "at DateTime, site LowCardinality(String), n Int64, geo JSON; key site at",
		},
		"one message": {good: []string{"{\n\"n\": 1\n}"}, want: kafkaTime + "n Int64; key kafka_time"},
		"several rows a message": {
			good: []string{`[{"n": 1}, {"n": 2.5}]`, `{"n": 3}` + "\n" + `{"n": 4, "tags": ["x"]}`},
			want: kafkaTime + "n Float64, tags Array(String); key kafka_time",
		},
		"optional fields and a missing time": {
			good: append(many(20, `{"born": "1990-01-01 00:00:00", "ts": 1767225600123, "n": #}`), `{"born": "1990-01-01 00:00:00"}`),
			want: "born DateTime, ts DateTime64(3), n Nullable(Int64); key ts",
		},
		"a duration is not a time": {good: many(5, `{"load_time": #}`), want: kafkaTime + "load_time Int64; key kafka_time"},
		"true variety": {
			good: slices.Concat(many(5, `{"v": #, "w": {"x": 1}}`), many(5, `{"v": {"a": #}, "w": {"x": [1]}}`)),
			want: kafkaTime + "v String, w JSON; key kafka_time",
		},
		"keys that are data": {good: many(200, `{"seen": {"user#": 1}}`), want: kafkaTime + "seen JSON; key kafka_time"},
		"awkward names": {
			good: many(3, "{\"a`) --\": #, \"it's\\\\\": \"'\", \"null\": 1, \"kafka_time\": 1}"),
			want: "kafka_time_ DateTime, a`) -- Int64, it's\\ String, null Int64, kafka_time Int64; key kafka_time_",
		},
		"more than a query's usual size": {
			good: many(8, `{"body": "#`+strings.Repeat("x", 100_000)+`"}`),
			want: kafkaTime + "body String; key kafka_time",
		},
		"CSV among bad messages": {
			good: many(50, `2026-01-02 03:04:05,"~, inc",#.5,00#`),
			bad:  []string{"time,firm,price,code", "1,2", `a,"b`, "2026-01-02 03:04:05,a,free,001"},
			want: "c1 DateTime, c2 LowCardinality(String), c3 Float64, c4 String; key c2 c1",
		},
		"decimal commas": {good: many(3, "x#;#,5"), want: kafkaTime + "c1 String, c2 Float64; key kafka_time"},
		"numbers that need room, and text that looks like them": {
			good: many(3, `{"big": 1844674407370955161600#, "exact": 0.1234567890123456789#1, "zip": "0123#", "id": "#"}`),
			want: kafkaTime + "big Int128, exact Decimal(38, 21), zip String, id String; key kafka_time",
		},
		"columns that disagree on the order of dates": {
			good: []string{`{"us": "03/28/2026", "uk": "28/03/2026", "de": "03.04.2026"}`,
				`{"us": "03/01/2026", "uk": "01/03/2026", "de": "04.04.2026"}`},
			want: kafkaTime + "us Date, uk String, de String; key kafka_time",
		},
		"an amount of money":      {good: many(3, "#,$#.50"), want: kafkaTime + "c1 Int64, c2 String; key kafka_time"},
		"semicolons":              {good: many(3, "#;x#\r\n1;y\r\n"), want: kafkaTime + "c1 Int64, c2 String; key kafka_time"},
		"a virtual column's name": {good: many(3, `{"_key": 1, "n": #}`), want: kafkaTime + "n Int64; key kafka_time"},
		"tabs and gaps":           {good: []string{"1\t2\tx y", "2\t\tz"}, want: kafkaTime + "c1 Int64, c2 Nullable(Int64), c3 String; key kafka_time"},
	} {
		t.Run(name, func(t *testing.T) {
			req, _ := topicOf(t, slices.Concat(c.bad, c.good))
			req.Table, req.Rollup = name, 5*time.Minute
			p, err := Design(t.Context(), req)
			check(t, err)
			var columns []string
			for _, c := range p.schema.columns {
				columns = append(columns, c.Name+" "+c.Stored)
			}
			key := strings.Join(append(p.schema.dimensions, p.schema.time), " ")
			if got := strings.Join(columns, ", ") + "; key " + key; got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
			if want := fmt.Sprintf("from %d of %d ", len(c.good), len(c.good)+len(c.bad)); !strings.Contains(p.Notes[0], want) {
				t.Errorf("the note is %q, without %q", p.Notes[0], want)
			}
			wantRowsToFlow(t, engine, p, c.good[len(c.good)-1])
		})
	}
}

// wantRowsToFlow runs the statements with a Null table in Kafka's place, and sends one message through them.
func wantRowsToFlow(t *testing.T, engine sqlclient.Client, p *Plan, value string) {
	steps := p.steps("")
	columns, _, _ := strings.Cut(steps[1].statement, "\n) ENGINE = Kafka")
	steps[1].statement = columns + ", _timestamp Nullable(DateTime) MATERIALIZED now()) ENGINE = Null"
	for _, s := range steps {
		check(t, execute(engine, s.statement))
	}
	var read []load.MessageColumn
	for _, c := range p.schema.columns {
		if c.Read != "" {
			read = append(read, load.MessageColumn{Name: c.field(), Type: p.schema.readType(c)})
		}
	}
	rows, _, err := load.NewMessageEncoder(p.schema.format.MessageFormat, "", read).Append(nil, []byte(value))
	check(t, err)
	insert := "INSERT INTO " + steps[1].name + " SETTINGS date_time_input_format = 'best_effort' FORMAT JSONEachRow"
	check(t, engine.Run(t.Context(), insert, bytes.NewReader(rows), io.Discard))
	got, err := engine.Value(t.Context(), p.rollupQuery()+" SETTINGS force_optimize_projection = 1")
	check(t, err)
	if !strings.HasPrefix(got, "20") {
		t.Errorf("the rollup holds %q, want a period of this century", got)
	}
}

func TestTopicsThatCannotBeUsedAreExplained(t *testing.T) {
	for want, values := range map[string][]string{
		"has no messages":    nil,
		"produce a few":      {""},
		"AvroConfluent":      many(3, "\x00\x00\x00\x00\x07a,#"),
		"they are binary":    many(3, "\x08\x96\x01,#"),
		"with a header":      many(3, "n,word\n#,x"),
		"--date-order dmy":   {`{"day": "03/01/2026"}`, `{"day": "03/02/2026"}`},
		"year of two digits": {`{"day": "03/21/26"}`},
		"--decimal point":    {"a;1.234"},
		"other text":         {"started", "stopped, at last", `[1, 2]`},
	} {
		req, _ := topicOf(t, values)
		if _, err := Design(t.Context(), req); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", values, err, want)
		}
	}
	req, _ := topicOf(t, nil)
	req.Topic = "typo"
	if _, err := takeSample(t.Context(), req); err == nil || !strings.Contains(err.Error(), "there is no topic typo") {
		t.Errorf("got %v", err)
	}
}

func TestSampleIsTheNewestCommittedMessages(t *testing.T) {
	req, client := topicOf(t, nil, kgo.TransactionalID("t"))
	for _, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		check(t, client.BeginTransaction())
		if end == kgo.TryCommit {
			produce(t, client, many(2*sampleMessages, "#")...)
		} else {
			produce(t, client, "aborted")
		}
		check(t, client.EndTransaction(t.Context(), end))
	}
	req.Group = "g"
	var offsets kadm.Offsets
	offsets.AddOffset(req.Topic, 0, 5, -1)
	check(t, kadm.NewClient(client).CommitAllOffsets(t.Context(), req.Group, offsets))

	ctx, cancel := context.WithTimeout(t.Context(), brokerWait/2) // The closing marker must not make it wait.
	defer cancel()
	s, err := takeSample(ctx, req)
	check(t, err)
	if last := string(s.values[len(s.values)-1]); len(s.values) != sampleMessages-3 || last != "1999" || !s.resumes {
		t.Errorf("got %d messages up to %s; resumes: %v", len(s.values), last, s.resumes)
	}
}

func TestFailedApplyLeavesNothingAndShowsNoPassword(t *testing.T) {
	const password = `hunter'2`
	for name, c := range map[string]struct {
		at      string // the table whose CREATE goes wrong
		trouble string
		left    []string
		says    string
	}{
		"no trouble":  {left: []string{"`t`", "`t_queue`", "`t_view`"}},
		"refused":     {at: "`t_queue`", trouble: "refuse", says: "kafka_sasl_password = '[HIDDEN]'"},
		"answer lost": {at: "`t_view`", trouble: "hang up", says: "Nothing was left"},
		"interrupted": {at: "`t_queue`", trouble: "interrupt", says: "interrupted"},
		"name taken":  {at: "`t_view`", trouble: "exists", left: []string{"`t_view`"}, says: "already exists"},
		"name raced":  {at: "`t_view`", trouble: "race", left: []string{"`t_view`"}, says: "taken"},
		"cannot drop": {at: "`t_queue`", trouble: "refuse all", left: []string{"`t`"}, says: "run:\n  DROP TABLE IF EXISTS `t`;"},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var mu sync.Mutex
			var tables []string
			if c.trouble == "exists" {
				tables = []string{c.at}
			}
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				mu.Lock()
				defer mu.Unlock()
				body, _ := io.ReadAll(r.Body)
				sql := string(body)
				verb, table := strings.Fields(sql)[0], "`"+strings.Split(sql, "`")[1]+"`"
				if table == "`t_queue`" && verb == "CREATE" && !strings.Contains(sql, sqltext.Quote(password)) {
					t.Errorf("the cluster got no password: %s", sql)
				}
				switch {
				case verb == "EXISTS":
					fmt.Fprintln(w, slices.Index(tables, table)+1)
				case verb == "DROP" && c.trouble != "refuse all":
					tables = slices.DeleteFunc(tables, func(name string) bool { return name == table })
				case verb == "DROP", table == c.at && strings.HasPrefix(c.trouble, "refuse"):
					http.Error(w, sql, http.StatusBadRequest)
				default:
					tables = append(tables, table)
					switch {
					case table != c.at:
					case c.trouble == "interrupt":
						cancel()
					case c.trouble == "race":
						w.Header().Set("X-ClickHouse-Exception-Code", "57")
						http.Error(w, "taken", http.StatusBadRequest)
					default:
						panic(http.ErrAbortHandler)
					}
				}
			}))
			p := &Plan{req: Request{Table: "t", Kafka: kafkaconn.Config{Password: password}}}
			err := p.Apply(ctx, sqlclient.Client{Addr: server.Listener.Addr().String()})
			server.Close()
			if said := fmt.Sprint(err); (err == nil) != (c.says == "") || !strings.Contains(said, c.says) || strings.Contains(said+p.Script(), "hunter") {
				t.Errorf("got %v, want %q and no password", err, c.says)
			}
			if !slices.Equal(tables, c.left) {
				t.Errorf("%v are left, want %v", tables, c.left)
			}
		})
	}
}
