package load

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/klauspost/compress/zstd"
)

// allocated returns the bytes that work allocates in all, which bounds those that it holds.
func allocated(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func parquetOf(metadata []byte) string {
	return parquetMagic + "\x15" + string(binary.LittleEndian.AppendUint32(metadata, uint32(len(metadata)))) + parquetMagic
}

func lines(n int, line func(i int) string) string {
	var text strings.Builder
	for i := range n {
		text.WriteString(line(i))
	}
	return text.String()
}

func TestFilesPastALimitAreRefusedCheaply(t *testing.T) {
	const mib = 1 << 20
	repeat := strings.Repeat
	var archive bytes.Buffer
	members := zip.NewWriter(&archive)
	for i := range 30_000 {
		_, _ = members.CreateRaw(&zip.FileHeader{Name: fmt.Sprint(i)})
	}
	members.Close()
	// These write Thrift's compact protocol: a list that claims n structs, and a footer with such a list of row groups.
	list := func(n uint64, items string) string { return string(binary.AppendUvarint([]byte{0xfc}, n)) + items }
	groups := func(list string) string { return parquetOf([]byte("\x36\x00\x19" + list + "\x00")) }
	columns := func(n int) string { return groups(list(1, "\x19"+list(uint64(n), repeat("\x26\x00\x00", n))+"\x00")) }
	const rowOf = `{"a":`
	manyKeys := lines(200_000, func(i int) string { return fmt.Sprintf(`"%d":0,`, i) })
	longKeys := lines(3, func(i int) string { return fmt.Sprintf(`{"%d%s":0}`, i, repeat("k", mib/2)) })
	schema := "\x29" + list(8*mib, repeat("\x00", 8*mib)) + "\x16\x00\x19" + list(0, "") + "\x00"
	for name, c := range map[string]struct{ file, flags, want string }{
		"wide row":             {file: "a,b\n" + repeat(",", 3*mib), want: "line 2: the row has more than 10000 fields"},
		"wide header":          {file: repeat("a;", 20_000) + "\n", want: "line 1: the row has more than 10000 fields"},
		"long names":           {file: repeat("a", 2*mib) + "\n1\n", want: "within the first 1 MiB"},
		"only commas":          {file: repeat(",", 8*mib), want: "within the first 1 MiB"},
		"huge field":           {file: "a\nb\n" + repeat("c", 5*mib), want: "more than 4 MiB"},
		"huge footer":          {file: "a\n" + repeat("b\n", mib), flags: "--footer 1000000000", want: "lower --footer"},
		"huge remarks":         {file: "a,b\n1,2\n" + repeat("# "+repeat("c", mib)+"\n", 8), want: "may be a footer"},
		"many keys":            {file: "{" + manyKeys + `"":0}`, want: "10000 different keys"},
		"long keys":            {file: longKeys, want: "names have more"},
		"deep nesting":         {file: rowOf + repeat("[", 3*mib), want: "max depth"},
		"huge object":          {file: rowOf + `"` + repeat("b", 5*mib), want: "more than 4 MiB"},
		"strings, then a slip": {file: rowOf + "[" + repeat(`"",`, mib) + "x]}", want: "not valid JSON"},
		"bomb":                 {file: repeat(compressed(t, "zst", repeat("a\n", 4*mib)), 100), want: "100 times its size"},
		"large window":         {file: largeWindow(t), want: "window of more than 32 MiB"},
		"many members":         {file: archive.String(), want: "many files"},
		"huge metadata":        {file: parquetOf(make([]byte, 17*mib)), want: "metadata takes more than 16 MiB"},
		"claimed groups":       {file: groups(list(90_000_000, repeat("\x00", 8*mib))), want: "damaged"},
		"many columns":         {file: columns(mib), want: "too much metadata"},
		"far more columns":     {file: columns(5 * mib), want: "too much metadata"},
		"empty fields":         {file: parquetOf(bytes.Repeat([]byte{0x11}, 8*mib)), want: "damaged"},
		"huge schema":          {file: parquetOf([]byte(schema)), want: "schema has more"},
	} {
		t.Run(name, func(t *testing.T) {
			files := writeFiles(t, c.file)
			var r result
			tr := trial{flags: c.flags, limits: SharedLimits()}
			if got := allocated(func() { r = tr.loadFiles(t.Context(), t, files...) }); got > 160*mib {
				t.Errorf("it allocated %d MiB", got/mib)
			}
			r.wantRefusal(t, c.want)
		})
	}
}

func largeWindow(t *testing.T) string {
	var out bytes.Buffer
	w, err := zstd.NewWriter(&out, zstd.WithWindowSize(64<<20), zstd.WithEncoderConcurrency(1))
	if err != nil {
		t.Fatal(err)
	}
	_, _ = io.WriteString(w, strings.Repeat("a\n", 1<<20))
	w.Close()
	return out.String()
}

func TestFilesWithinTheLimitsCostNoMoreThanTheirSize(t *testing.T) {
	const mib = 1 << 20
	repeat := strings.Repeat
	for name, c := range map[string]struct{ file, table, want string }{
		"long array":     {file: `{"a":[` + repeat(`"",`, mib) + `""]}`, want: "a Array(Nullable(String))"},
		"array in text":  {file: "a\n\"[" + repeat(`'',`, mib) + "'']\"\n", table: "a Array(String)"},
		"deep arrays":    {file: `{"a":` + repeat("[", 9000) + "0" + repeat("]", 9000) + "}", want: "a " + repeat("Array(", 8) + "String)"},
		"one name":       {file: repeat("a,", mostColumns-1) + "a\n" + repeat("1,", mostColumns-1) + "1\n", want: "a_10000 Int64"},
		"long first one": {file: "a\nb\n" + repeat("c", 3*mib) + "\n", want: "a String"},
	} {
		t.Run(name, func(t *testing.T) {
			files := writeFiles(t, c.file)
			var r result
			tr := trial{table: c.table, limits: SharedLimits()}
			if got := allocated(func() { r = tr.loadFiles(t.Context(), t, files...) }); got > 200*mib {
				t.Errorf("it allocated %d MiB", got/mib)
			}
			if r.err != nil || r.rows == "" || !strings.Contains(r.schema(), c.want) {
				t.Errorf("got %v with the columns %.200s, want %s", r.err, r.schema(), c.want)
			}
		})
	}
	trial{table: "a Int64"}.load(t, "a\n1\n"+repeat("9", 8*mib)).wantRefusal(t, "beyond the range")
}

func TestAProfileKeepsOnlyTheStartOfAValue(t *testing.T) {
	var p profile
	p.see(cell{strings.Repeat("a", 1000), bare}, place{line: 1}, &Options{})
	for _, w := range []example{p.first, p.bools.mismatch, p.numbers[1].mismatch} {
		if len(w.text) > excerptBytes+1 || !strings.HasSuffix(excerpt(w.text), `…"`) {
			t.Errorf("it keeps %q", w.text)
		}
	}
}

func TestUnpackingEndsWithItsContext(t *testing.T) {
	in, err := Spool{Dir: t.TempDir()}.copy(t.Context(), "f", strings.NewReader(compressed(t, "zst", strings.Repeat("a", 1<<20))))
	if err != nil {
		t.Fatal(err)
	}
	defer in.close()
	ctx, cancel := context.WithCancel(t.Context())
	drain := func(r io.Reader) error { cancel(); _, err := io.Copy(io.Discard, r); return err }
	if err := in.read(ctx, new(atomic.Int64), drain); err == nil {
		t.Error("it was unpacked whole")
	}
}
