package nativeapi

import (
	"bytes"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// request returns a Query packet that asks for no compression, and the empty block after it.
func request(revision uint64, sql string, settings ...setting) []byte {
	return slices.Concat(bareQuery(revision, sql, settings), dataPacket("", emptyBlock))
}

func bareQuery(revision uint64, sql string, settings []setting) []byte {
	b := proto.Buffer{Buf: []byte{clientQuery, 0}}
	proto.ClientInfo{Query: proto.ClientQueryInitial, Interface: proto.InterfaceTCP}.EncodeAware(&b, int(revision))
	putSettings(&b, settings)
	b.PutRaw(make([]byte, count(revision >= withInterserverSecret)))
	b.PutRaw([]byte{stageComplete, 0})
	b.PutString(sql)
	return append(b.Buf, make([]byte, count(revision >= withParameters))...)
}

func helloPacket(revision uint64, database, user, password string) []byte {
	var b proto.Buffer
	proto.ClientHello{Name: "test", Major: 1, Minor: 2, ProtocolVersion: int(revision), Database: database, User: user, Password: password}.Encode(&b)
	return b.Buf
}

func TestQueryIsReadAtEveryRevision(t *testing.T) {
	for revision := uint64(oldestRevision); revision <= newestRevision; revision++ {
		r := over(request(revision, "SELECT 1")[1:], []byte("next"))
		if q := r.query(revision, nil); r.err != nil || q.sql != "SELECT 1" || q.stage != stageComplete || q.compressed || q.external || string(rest(r)) != "next" {
			t.Fatalf("revision %d: %+v, %v", revision, q, r.err)
		}
	}
}

func TestSettingsOfOldRevisionsAreReadByType(t *testing.T) {
	types := map[string]string{"n": "UInt64", "signed": "Int64", "mode": "OverflowMode", "filters": "Map"}
	read := func(list string) (string, error) {
		r := over([]byte(list + "\x00"))
		return fmt.Sprint(r.settings("settings", func(s *setting) { r.binarySetting(s, types) })), r.err
	}
	if got, err := read("\x01n\x81\x01\x06signed\x05\x04mode\x05break"); got != "[{n 1 129} {signed 1 -3} {mode 1 break}]" || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
	_, err := read("\x05other\x01")
	wantCode(t, err, cherr.UnknownSetting, "other")
	_, err = read("\x07filters\x01")
	wantCode(t, err, cherr.NotImplemented, "filters")
}

// A length is refused before the bytes that it promises have come.
func TestLimitsAreRefusedAtOnce(t *testing.T) {
	upTo := func(packet []byte, filler string) []byte {
		head, _, _ := bytes.Cut(packet, []byte(filler[:8]))
		return head
	}
	long := func(limit int) string { return strings.Repeat("z", limit+1) }
	for what, packet := range map[string][]byte{
		"A name":       upTo(helloPacket(newestRevision, "", long(maxNameBytes), ""), long(8)),
		"The password": upTo(helloPacket(newestRevision, "", "", long(maxPasswordBytes)), long(8)),
	} {
		r := over(packet)
		r.hello()
		wantCode(t, r.err, cherr.TooLargeString, what)
	}
	r := over(helloPacket(oldestRevision-1, "", "", ""))
	r.hello()
	wantCode(t, r.err, cherr.NotImplemented, "54060")

	half := setting{name: "a", text: long(maxSettingsBytes / 2)}
	table := dataPacket("t", column(1<<20, "UInt256", make([]byte, 32<<20)...))
	var tables []io.Reader
	for range maxExternalBytes>>25 + 1 {
		tables = append(tables, bytes.NewReader(table))
	}
	for words, c := range map[string]struct {
		packet []byte
		more   []io.Reader
		code   cherr.Code
	}{
		"The query has":     {packet: upTo(request(newestRevision, long(maxQueryBytes)), long(8)), code: cherr.TooLargeString},
		"The value of a":    {packet: upTo(request(newestRevision, "", setting{name: "a", text: long(maxSettingsBytes)}), long(8)), code: cherr.TooLargeString},
		"many settings":     {packet: request(newestRevision, "", slices.Repeat([]setting{{name: "a"}}, maxSettings+1)...), code: cherr.LimitExceeded},
		"bytes of settings": {packet: request(newestRevision, "", half, half), code: cherr.LimitExceeded},
		"external tables":   {packet: bareQuery(newestRevision, "", nil), more: tables, code: cherr.LimitExceeded},
		"not packet 1":      {packet: slices.Repeat(bareQuery(newestRevision, "", nil), 2), code: cherr.UnexpectedPacket},
	} {
		r := newReader(io.MultiReader(append([]io.Reader{bytes.NewReader(c.packet[1:])}, c.more...)...))
		r.query(newestRevision, nil)
		wantCode(t, r.err, c.code, words)
	}
}

func TestInputTellsBlocksFromInlineData(t *testing.T) {
	for sql, want := range map[string]string{
		"SELECT 1;":                       "SELECT 1;||false",
		"INSERT INTO t VALUES":            "INSERT INTO t VALUES||true",
		"INSERT INTO t FORMAT Native ;\n": "INSERT INTO t FORMAT Native||true",
		"INSERT INTO t VALUES (1)":        "INSERT INTO t VALUES| (1)|false",
		"INSERT INTO t SELECT 1":          "INSERT INTO t SELECT 1||false",
	} {
		in, data, blocks, err := (&query{sql: sql, stage: stageComplete}).input(nil)
		check(t, err)
		var inline []byte
		if data != nil {
			inline, _ = io.ReadAll(data)
		}
		if got := fmt.Sprintf("%s|%s|%t", in.SQL, inline, blocks); got != want {
			t.Errorf("%q: got %q, want %q", sql, got, want)
		}
	}
	_, _, _, err := (&query{sql: "SELECT 1", stage: 1}).input(nil)
	wantCode(t, err, cherr.NotImplemented, "shard")
	_, _, _, err = (&query{sql: "SELECT 1 + 1", stage: stageComplete, settings: []setting{{name: "max_query_size", text: "9"}}}).input(nil)
	wantCode(t, err, cherr.SyntaxError, "Max query size")
}

// In the engine's URL, a setting named "query" would be SQL that the door has not read.
func TestSettingsCannotStandForOtherPartsOfAURL(t *testing.T) {
	q := &query{id: "id", settings: []setting{{"query", 0, "SELECT 2"}, {"max_threads", 0, "1"}}, parameters: []setting{{"p", flagCustom, `'it\'s \\t'`}}}
	params, err := q.params()
	check(t, err)
	if want := (url.Values{"query_id": {"id"}, "max_threads": {"1"}, "param_p": {`it's \t`}}); params.Encode() != want.Encode() {
		t.Errorf("got %v, want %v", params, want)
	}
	params.Set("readonly", "2")
	params.Set("database", "d")
	if got := fmt.Sprint(q.forEngine(params)); got != `[{max_threads 0 1} {readonly 1 2}] [{p 2 'it\'s \\t'}]` {
		t.Errorf("the engine gets %s", got)
	}
	q.settings[0].flags = flagImportant
	_, err = q.params()
	wantCode(t, err, cherr.UnknownSetting, "query")
}
