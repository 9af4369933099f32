package nativeapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/ClickHouse/ch-go/compress"
	"github.com/ClickHouse/ch-go/proto"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

var emptyBlock = []byte{1, 0, 2, 0xff, 0xff, 0xff, 0xff, 0, 0, 0}

// sampleColumns returns the expressions of testdata/columns.txt that are of these kinds.
func sampleColumns(t testing.TB, kinds ...string) (expressions []string) {
	text, err := os.ReadFile("testdata/columns.txt")
	check(t, err)
	for line := range strings.Lines(string(text)) {
		if kind, expression, _ := strings.Cut(strings.TrimSpace(line), " "); slices.Contains(kinds, kind) {
			expressions = append(expressions, expression)
		}
	}
	return expressions
}

// framed compresses a block in frames of that much content.
func framed(t testing.TB, method compress.Method, block []byte, each int) (frames []byte) {
	w := compress.NewWriter(compress.LevelZero, method)
	for piece := range slices.Chunk(block, each) {
		check(t, w.Compress(piece))
		frames = append(frames, w.Data...)
	}
	return frames
}

func dataPacket(table string, block []byte) []byte {
	return slices.Concat([]byte{clientData, byte(len(table))}, []byte(table), block)
}

// column returns a block of one column.
func column(rows uint64, typeName string, values ...byte) []byte {
	b := proto.Buffer{Buf: append(slices.Clone(emptyBlock[:8]), 1)}
	b.PutUVarInt(rows)
	b.PutString("c")
	b.PutString(typeName)
	b.PutByte(0)
	return append(b.Buf, values...)
}

func TestWalkerFindsTheEndOfTheEnginesColumns(t *testing.T) {
	forms := []struct {
		revision uint64
		setting  []string
	}{
		{oldestRevision, nil}, {withCustomSerialization - 1, nil}, {newestRevision, nil},
		{newestRevision, []string{"output_format_native_write_json_as_string"}},
		{newestRevision, []string{"output_format_native_use_flattened_dynamic_and_json_serialization"}},
		{54473, nil}, // The second version of Dynamic and JSON, which a client may write at any revision.
	}
	for _, expression := range sampleColumns(t, "stored", "transient") {
		for _, form := range forms {
			block := engineBlock(t, form.revision, "SELECT materialize("+expression+") AS c, 'next' FROM numbers(700)", form.setting...)
			for _, r := range []*reader{over(block), newReader(iotest.OneByteReader(bytes.NewReader(block)))} {
				var size blockSize
				echoed := r.record(func() { size, _ = r.skipBlock(form.revision) })
				if r.err != nil || size != (blockSize{2, 700, true}) || !bytes.Equal(echoed, block) {
					t.Errorf("%s at %v: read %d of %d bytes as %v: %v", expression, form, len(echoed), len(block), size, r.err)
				}
			}
		}
	}
}

func TestFlatDynamicWidensItsIndexes(t *testing.T) {
	var values []string
	for n := 1; n <= 257; n++ {
		if values = append(values, fmt.Sprintf("CAST('a', 'Enum16(\\'a\\' = %d)')::Dynamic", n)); n < 254 {
			continue
		}
		block := engineBlock(t, newestRevision, "SELECT ["+strings.Join(values, ", ")+", NULL] AS c", "output_format_native_use_flattened_dynamic_and_json_serialization")
		r := over(block)
		if r.skipBlock(newestRevision); r.err != nil || len(rest(r)) > 0 {
			t.Errorf("%d types are misread: %v", n, r.err)
		}
	}
}

func TestBlockWithAnOpaqueColumnRunsToTheNextPacket(t *testing.T) {
	for _, expression := range sampleColumns(t, "opaque") {
		// The last column holds what looks like packets.
		block := engineBlock(t, newestRevision, "SELECT number, "+expression+", unhex('0200010002FFFFFFFF000000' || '0200010002FFFFFFFF000301') FROM numbers(300)")
		r := over(block)
		if r.skipBlock(newestRevision); !errors.Is(r.err, errOpaque) {
			t.Fatalf("%s is not opaque: %v", expression, r.err)
		}
		for _, compressed := range []bool{false, true} {
			pack := func(block []byte) []byte {
				if compressed {
					return framed(t, compress.LZ4, block, 20)
				}
				return block
			}
			for _, next := range [][]byte{dataPacket("", pack(block)), dataPacket("", pack(emptyBlock))} {
				var got []byte
				r := over(pack(block), next)
				r.clientBlock(newestRevision, compressed, true, func(p []byte) { got = append(got, p...) })
				if r.err != nil || !bytes.Equal(got, block) || !bytes.Equal(rest(r), next) {
					t.Errorf("%s, compressed %t: read %d of %d bytes: %v", expression, compressed, len(got), len(block), r.err)
				}
			}
			r := over(pack(block))
			r.clientBlock(newestRevision, compressed, false, nil)
			wantCode(t, r.err, cherr.NotImplemented, "external table")
		}
	}
}

func TestEachCompressionGivesTheSameBlock(t *testing.T) {
	block := engineBlock(t, newestRevision, "SELECT number, toString(number) FROM numbers(30000)")
	for _, method := range []compress.Method{compress.None, compress.LZ4, compress.LZ4HC, compress.ZSTD} {
		for _, each := range []int{1000, len(block)} {
			var got []byte
			r := over(framed(t, method, block, each), []byte{clientCancel})
			r.clientBlock(newestRevision, true, true, func(p []byte) { got = append(got, p...) })
			if r.err != nil || !bytes.Equal(got, block) || !bytes.Equal(rest(r), []byte{clientCancel}) {
				t.Errorf("%v in frames of %d: read %d of %d bytes: %v", method, each, len(got), len(block), r.err)
			}
		}
	}
}

func TestBadBlocksAreRefused(t *testing.T) {
	good := appendFrame(nil, column(1, "UInt8", 7))
	changed := func(at int, with ...byte) []byte { return slices.Concat(good[:at], with, good[at+len(with):]) }
	resealed := func(f frame) []byte {
		sum := f.checksum()
		return append(sum[:], f[checksumBytes:]...)
	}
	ones := bytes.Repeat([]byte{0xff}, 8)
	for name, c := range map[string]struct {
		block      []byte
		compressed bool
		code       cherr.Code
		words      string
	}{
		"an unknown field":     {[]byte{9}, false, cherr.IncorrectData, "field 9"},
		"a repeated field":     {[]byte{1, 0, 1, 0}, false, cherr.IncorrectData, "field 1"},
		"rows without columns": {[]byte{0, 0, 5}, false, cherr.IncorrectData, "no columns"},
		"many columns":         {[]byte{0, 0xff, 0xff, 0x7f, 0}, false, cherr.LimitExceeded, "columns"},
		"many rows":            {column(1<<62, "UInt256"), false, cherr.LimitExceeded, "rows"},
		"many elements":        {column(1, "Array(UInt256)", ones...), false, cherr.LimitExceeded, "values"},
		"an endless number":    {slices.Concat([]byte{0}, ones, ones), false, cherr.IncorrectData, "64 bits"},
		"a deep type":          {column(1, strings.Repeat("Array(", 200)+"UInt8"+strings.Repeat(")", 200)), false, cherr.LimitExceeded, "nested"},
		"deep values":          {column(1, "Dynamic", bytes.Repeat([]byte("\x03\x00\x00\x00\x00\x00\x00\x00\x01\x07Dynamic"), 500)...), false, cherr.LimitExceeded, "nested"},
		"a shared dictionary":  {column(1, "LowCardinality(String)", slices.Concat(ones, ones)...), false, cherr.IncorrectData, "flags"},
		"states in a bucket":   {append([]byte{0}, column(1, "AggregateFunction(count)", 1)[8:]...), false, cherr.NotImplemented, "bucket"},
		"a flipped bit":        {changed(len(good)-1, 6), true, cherr.ChecksumMismatch, "checksum"},
		"an unknown method":    {changed(checksumBytes, 0x91), true, cherr.UnknownCompression, "0x91"},
		"a huge frame":         {changed(checksumBytes+1, ones[:4]...), true, cherr.LimitExceeded, "frame"},
		"huge content":         {changed(checksumBytes+5, ones[:4]...), true, cherr.LimitExceeded, "frame"},
		"a short frame":        {changed(checksumBytes+1, 1, 0, 0, 0), true, cherr.CannotDecompress, "shorter"},
		"a wrong size":         {resealed(changed(checksumBytes+5, 99)), true, cherr.CannotDecompress, "99 bytes"},
		"an empty frame":       {appendFrame(nil, nil), true, cherr.CannotDecompress, "empty"},
		"two blocks a frame":   {appendFrame(nil, slices.Concat(column(1, "UInt8", 7), emptyBlock)), true, cherr.IncorrectData, "beyond"},
	} {
		t.Run(name, func(t *testing.T) {
			r := over(c.block)
			r.clientBlock(newestRevision, c.compressed, true, nil)
			wantCode(t, r.err, c.code, c.words)
		})
	}
}

func TestBlockThatBreaksOffIsAnError(t *testing.T) {
	for _, sql := range []string{"SELECT toString(number), [number] FROM numbers(3)", "SELECT sumState(number) FROM numbers(3)"} {
		block := engineBlock(t, newestRevision, sql)
		for compressed, stream := range map[bool][]byte{false: block, true: framed(t, compress.LZ4, block, 30)} {
			for n := range stream {
				r := over(stream[:n])
				if r.clientBlock(newestRevision, compressed, true, nil); !errors.Is(r.err, io.EOF) {
					t.Errorf("%s, compressed %t, cut at %d: %v", sql, compressed, n, r.err)
				}
			}
		}
	}
}

func TestFeedsFramesHoldTheBlockAndLookLikeNoPacket(t *testing.T) {
	blocks := [][]byte{make([]byte, feedFrameBytes), make([]byte, 3*feedFrameBytes+1), emptyBlock, {1, 0, 2, 0, 0, 0, 0, 0, 0, 0}, {0, 0, 0}}
	for n := range 3000 {
		blocks = append(blocks, fmt.Appendf(nil, "%0*d", 12+n%40, n))
	}
	for _, block := range blocks {
		var sent []byte
		f := &feed{write: func(p []byte) error { sent = append(sent, p...); return nil }}
		f.begin("t")
		for piece := range slices.Chunk(block, bufferBytes) {
			f.add(piece)
		}
		f.end(blockSize{columns: 1})
		check(t, f.err)
		var got []byte
		for r := over(bytes.TrimPrefix(sent, dataPacket("t", nil))); r.peek(1) != nil; {
			frame := r.frame(nil)
			check(t, r.err)
			if frame[0]&0x7f < 32 {
				t.Fatalf("a frame starts with %#x", frame[0])
			}
			got = append(got, frame[frameHeaderBytes:]...)
		}
		if !bytes.Equal(got, block) {
			t.Fatalf("a block of %d bytes came out with %d", len(block), len(got))
		}
	}
}
