package codec

import (
	"bytes"
	"fmt"
	"io"
	"testing"

	"github.com/ClickHouse/ch-go/compress"
	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/ulikunitz/xz"
)

func rows() []byte {
	var b []byte
	for i := range 200 {
		b = fmt.Appendf(b, "%d,row\n", i*i)
	}
	return b
}

// A cut that went unnoticed would commit the first rows of an insert.
func checkCuts(t *testing.T, whole []byte, decode func(io.Reader) ([]byte, error)) {
	if got, err := decode(bytes.NewReader(whole)); err != nil || !bytes.Equal(got, rows()) {
		t.Fatalf("the whole stream gave %d bytes, %v", len(got), err)
	}
	for cut := 1; cut < len(whole); cut++ {
		if got, err := decode(bytes.NewReader(whole[:cut])); err == nil {
			t.Errorf("cut at %d of %d: %d bytes and no error", cut, len(whole), len(got))
		}
	}
}

func TestEncodingsNoticeEveryCut(t *testing.T) {
	for name, encoder := range map[string]func(io.Writer) io.WriteCloser{
		"gzip":    func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
		"deflate": func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
		"br":      func(w io.Writer) io.WriteCloser { return brotli.NewWriter(w) },
		"lz4":     func(w io.Writer) io.WriteCloser { return lz4.NewWriter(w) },
		"zstd":    func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z },
		"xz":      func(w io.Writer) io.WriteCloser { z, _ := xz.WriterConfig{DictCap: 1 << 12}.NewWriter(w); return z },
	} {
		t.Run(name, func(t *testing.T) {
			var whole bytes.Buffer
			w := encoder(&whole)
			if _, err := w.Write(rows()); err != nil || w.Close() != nil {
				t.Fatal(err)
			}
			checkCuts(t, whole.Bytes(), func(r io.Reader) ([]byte, error) {
				d, err := Decode(r, name)
				if err != nil {
					return nil, err
				}
				return io.ReadAll(d)
			})
		})
	}
}

func TestUnframeNoticesEveryCut(t *testing.T) {
	w := compress.NewWriter(0, compress.LZ4)
	if err := w.Compress(rows()); err != nil {
		t.Fatal(err)
	}
	checkCuts(t, w.Data, func(r io.Reader) ([]byte, error) { return io.ReadAll(Unframe(r)) })
}
