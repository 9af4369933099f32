package nativeapi

import (
	"bufio"
	"io"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/tidehouse/tidehouse/compute/internal/door/intake"
	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// stageComplete asks for a query's final result, and not for the partial one that another server would merge.
const stageComplete = 2

// query is a client's Query packet, and the external tables that follow it.
type query struct {
	id, sql              string
	settings, parameters []setting
	stage                uint64
	compressed           bool
	// longSQL takes the place of sql, if that is long.
	longSQL *admission.Buffer
	// tables are Data packets for the engine, up to the empty one. external says that there are more than that.
	tables   *admission.Buffer
	external bool
}

// query reads a Query packet after its number. Old revisions need the types of settings.
func (r *reader) query(revision uint64, types map[string]string) *query {
	q := &query{tables: r.account.NewBuffer()}
	r.counting(admission.Decoding, func() { r.queryFields(revision, types, q) })
	r.externalTables(revision, q)
	return q
}

func (r *reader) queryFields(revision uint64, types map[string]string, q *query) {
	q.id = r.name()
	r.skipClientInfo(revision)
	if revision >= withTextSettings {
		q.settings = r.settings("settings", r.textSetting)
	} else {
		q.settings = r.settings("settings", func(s *setting) { r.binarySetting(s, types) })
	}
	if revision >= withInterserverSecret {
		r.name()
	}
	q.stage, q.compressed = r.varint(), r.varint() != 0
	if size := r.textSize(maxQueryBytes, "The query"); size <= maxNameBytes {
		q.sql = r.textOf(size)
	} else {
		q.longSQL = r.account.NewBuffer()
		r.each(size, func(p []byte) {
			_, err := q.longSQL.Write(p)
			r.fail(err)
		})
	}
	if revision >= withParameters {
		q.parameters = r.settings("parameters", r.textSetting)
	}
}

// skipClientInfo passes what a client says about itself. None of it is trusted, or passed on.
func (r *reader) skipClientInfo(revision uint64) {
	const overTCP, overHTTP = 1, 2
	names := func(n int) {
		for range n {
			r.name()
		}
	}
	if kind := r.fixed(1); kind == 0 {
		return
	}
	names(3) // The first user, query and address.
	if revision >= withStartTime {
		r.skip(8)
	}
	way := r.fixed(1)
	switch way {
	case overTCP:
		names(3) // The system's user, the host and the program.
		r.skipVarints(3)
	case overHTTP:
		r.skip(1)
		names(1 + count(revision >= withForwardedFor) + count(revision >= withReferer))
	}
	names(1) // The quota's key.
	r.skipVarints(count(revision >= withDistributedDepth) + count(way == overTCP && revision >= withVersionPatch))
	if revision >= withTracing && r.fixed(1) != 0 {
		r.skip(16 + 8)
		names(1)
		r.skip(1)
	}
	r.skipVarints(3 * count(revision >= withParallelReplicas))
}

func count(present bool) int {
	if present {
		return 1
	}
	return 0
}

// externalTables reads Data packets up to the empty one, which follows every Query.
func (r *reader) externalTables(revision uint64, q *query) {
	f := &feed{frameBytes: bufferBytes, write: func(p []byte) error {
		_, err := q.tables.Write(p)
		r.fail(err)
		if q.tables.Len() > maxExternalBytes {
			r.refuse(cherr.LimitExceeded, "The query's external tables have more than %d bytes", maxExternalBytes)
		}
		return r.err
	}}
	for r.err == nil {
		if kind := r.varint(); kind == clientScalar {
			r.fail(errShard())
		} else if kind != clientData {
			r.refuse(cherr.UnexpectedPacket, "Expected a Data packet after the query, not packet %d", kind)
		}
		table := r.name()
		if table != "" && !q.external {
			r.fail(r.account.Reserve(admission.Decoding, 4*bufferBytes)) // For the feed, and the reader of a compressed block.
		}
		f.begin(table)
		size := r.clientBlock(revision, q.compressed, false, f.add)
		f.end(size)
		if r.fail(f.err); size.columns == 0 {
			break
		}
		q.external = true
	}
}

// input returns the statement for the door, and an INSERT's inline data. blocks says that the INSERT has
// none, and takes its data from Data packets.
func (q *query) input(account *admission.Account) (in resolve.Input, data io.Reader, blocks bool, err error) {
	if q.stage != stageComplete {
		return in, nil, false, errShard()
	}
	if in.Params, err = q.params(); err != nil {
		return in, nil, false, err
	}
	limit := settings.Uint(in.Params.Get("max_query_size"), resolve.DefaultMaxSize)
	if limit == 0 || limit > resolve.MaxSize {
		limit = resolve.MaxSize
	}
	text := io.NewSectionReader(strings.NewReader(q.sql), 0, int64(len(q.sql)))
	if q.longSQL != nil {
		text = q.longSQL.From(0)
	}
	account.WaitUpTo(in.Params.Get("queue_max_wait_ms"))
	if in.SQL, data, err = intake.Read(account, text, int(limit)); err != nil {
		return in, nil, false, err
	}
	if data != nil && isBlank(io.NewSectionReader(text, int64(len(in.SQL)), text.Size())) {
		return in, nil, true, nil
	}
	return in, data, false, nil
}

// isBlank reports whether r has only white space and semicolons.
func isBlank(r io.Reader) bool {
	for in := bufio.NewReaderSize(r, 512); ; {
		c, err := in.ReadByte()
		if err != nil || !strings.ContainsRune(" \t\r\n;", rune(c)) {
			return err == io.EOF // Readers return it as it is.
		}
	}
}

// queryPacket returns a Query packet for the engine, which asks for compressed blocks. It claims the engine's own
// version, since engines make allowances for old clients, also in each other's name.
func queryPacket(revision uint64, v version, id, sql string, settings, parameters []setting) []byte {
	var b proto.Buffer
	b.PutUVarInt(clientQuery)
	b.PutString(id)
	proto.ClientInfo{
		Query: proto.ClientQueryInitial, InitialAddress: "0.0.0.0:0", Interface: proto.InterfaceTCP,
		ClientName: ownName, Major: v.major, Minor: v.minor, Patch: v.patch, ProtocolVersion: int(revision),
	}.EncodeAware(&b, int(revision))
	putSettings(&b, settings)
	if revision >= withInterserverSecret {
		b.PutString("")
	}
	b.PutUVarInt(stageComplete)
	b.PutBool(true)
	b.PutString(sql)
	if revision >= withParameters {
		putSettings(&b, parameters)
	}
	return b.Buf
}

func errShard() error { return cherr.Unsupported("Serving as one shard of another server's query") }
