package nativeapi

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/ClickHouse/ch-go/compress"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
)

// sameInPieces checks that what read makes of some bytes does not depend on how they arrive.
func sameInPieces(t *testing.T, stream []byte, read func(*reader) any) {
	whole, pieces := over(stream), newReader(iotest.OneByteReader(bytes.NewReader(stream)))
	a, b := read(whole), read(pieces)
	if (whole.err == nil) != (pieces.err == nil) || whole.err == nil && (fmt.Sprint(a) != fmt.Sprint(b) || !bytes.Equal(rest(whole), rest(pieces))) {
		t.Errorf("whole: %v, %v\nin pieces: %v, %v", a, whole.err, b, pieces.err)
	}
}

func someRevision(n uint8) uint64 { return newestRevision - uint64(n) }

func FuzzHello(f *testing.F) {
	f.Add(helloPacket(newestRevision, "db", "user", "password"))
	f.Add([]byte("\x01\x02db\x01t"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		sameInPieces(t, stream, func(r *reader) any { return r.hello() })
		sameInPieces(t, stream, func(r *reader) any { return r.tableNames() })
	})
}

// What a client asks for must reach the engine as the same settings and parameters.
func FuzzQuery(f *testing.F) {
	settings, parameters := []setting{{"n", 1, "1"}, {"custom", 2, "'a\\n'"}}, []setting{{"p", 2, `'\\'`}}
	f.Add(uint8(0), slices.Concat(queryPacket(newestRevision, version{}, "id", "SELECT {p:String}", settings, parameters), emptyData)[1:])
	f.Add(uint8(100), request(someRevision(100), "INSERT INTO t VALUES (1)")[1:])
	f.Add(uint8(0), slices.Concat(bareQuery(newestRevision, "SELECT 1", settings), dataPacket("t", column(1, "UInt8", 1)), dataPacket("", emptyBlock))[1:])
	types := map[string]string{"n": "UInt64", "i": "Int64", "s": "String"}
	f.Fuzz(func(t *testing.T, age uint8, stream []byte) {
		r := over(stream)
		q := r.query(someRevision(age), types)
		if r.err != nil {
			return
		}
		in, _, _, err := q.input(nil)
		if err != nil {
			return
		}
		settings, parameters := q.forEngine(in.Params)
		r = over(queryPacket(newestRevision, version{}, q.id, in.SQL, settings, parameters)[1:], emptyData)
		passed := r.query(newestRevision, nil)
		check(t, r.err)
		if passed.longSQL != nil {
			passed.sql, _ = passed.longSQL.Prefix(passed.longSQL.Len())
		}
		if params, err := passed.params(); err != nil || params.Encode() != in.Params.Encode() || passed.sql != in.SQL {
			t.Errorf("asked for %v, and passed on %v, %v", in.Params, params, err)
		}
	})
}

// A block must be passed on as exactly the bytes that were read, and end at the same place when it is compressed.
func FuzzBlock(f *testing.F) {
	word := func(n byte) string { return string(append([]byte{n}, make([]byte, 7)...)) }
	for typeName, values := range map[string]string{
		"String": "\x01a", "Map(String, Nullable(UInt8))": word(1) + "\x01k\x00\x07", "Tuple(a Decimal(9, 1), b QBit(Float32, 1))": string(make([]byte, 36)),
		"LowCardinality(String)":   word(1) + "\x00\x06\x00\x00\x00\x00\x00\x00" + word(1) + "\x01a" + word(1) + "\x00",
		"Variant(String, UInt8)":   word(0) + "\x01\x07",
		"Dynamic":                  word(2) + "\x01\x05UInt8" + word(0) + "\x01\x07",
		"JSON(a UInt8, SKIP b)":    word(3) + "\x01\x01c" + word(3) + "\x01\x05UInt8" + "\x07\x00\x07",
		"AggregateFunction(count)": "\x01" + string(dataPacket("", emptyBlock)),
	} {
		f.Add(uint8(0), column(1, typeName, []byte(values)...))
	}
	f.Fuzz(func(t *testing.T, age uint8, stream []byte) {
		read := func(r *reader, compressed, insert bool) (block []byte) {
			r.clientBlock(someRevision(age), compressed, insert, func(p []byte) { block = append(block, p...) })
			return block
		}
		r := over(stream)
		if block := read(r, false, true); r.err == nil && !bytes.Equal(append(block, rest(r)...), stream) {
			t.Fatalf("passed on %q", block)
		}
		sameInPieces(t, stream, func(r *reader) any { return read(r, false, false) })
		r = over(stream)
		if block := read(r, false, false); r.err == nil {
			r = over(framed(t, compress.None, block, 1+int(age)))
			if again := read(r, true, false); r.err != nil || !bytes.Equal(again, block) {
				t.Errorf("compressed, it is %q, %v", again, r.err)
			}
		}
	})
}

// The checksum is made to match, so that the decompressors are reached.
func FuzzFrame(f *testing.F) {
	for _, method := range []compress.Method{compress.None, compress.LZ4, compress.ZSTD} {
		f.Add(framed(f, method, bytes.Repeat([]byte("content"), 20), 1000))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		if f := frame(bytes.Clone(stream)); len(f) >= frameHeaderBytes {
			sum := f.checksum()
			stream = append(sum[:], f[checksumBytes:]...)
		}
		if f := over(stream).frame(nil); f != nil {
			if content, err := f.appendContent(nil); err == nil && uint64(len(content)) != f.contentSize() {
				t.Errorf("a frame of %d bytes gave %d", f.contentSize(), len(content))
			}
		}
	})
}

func FuzzEnginePacket(f *testing.F) {
	f.Add(uint8(serverProgress), []byte{1, 2, 3, 4, 5, 6, 7})
	f.Add(uint8(serverTableColumns), []byte("\x00\x06_th_db"))
	f.Add(uint8(serverLog), append([]byte{0}, column(1, "String", 0)...))
	f.Fuzz(func(t *testing.T, kind uint8, stream []byte) {
		sameInPieces(t, stream, func(r *reader) any { return r.exception() })
		sameInPieces(t, stream, func(r *reader) any {
			return (&upstream{reader: r, revision: newestRevision}).sidePacket(uint64(kind), &engine.Summary{}, names{})
		})
	})
}
