package codec

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/ClickHouse/ch-go/compress"
	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

func TestADecoderAsksForItsWindowFirst(t *testing.T) {
	const window = 16 << 20
	content := make([]byte, 1<<20)
	for name, encoder := range map[string]func(io.Writer) io.WriteCloser{
		"br": func(w io.Writer) io.WriteCloser {
			return brotli.NewWriterOptions(w, brotli.WriterOptions{LGWin: 24, Quality: 2})
		},
		"zstd": func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w, zstd.WithWindowSize(window)); return z },
		"xz":   func(w io.Writer) io.WriteCloser { z, _ := xz.WriterConfig{DictCap: window}.NewWriter(w); return z },
	} {
		var stream bytes.Buffer
		w := encoder(&stream)
		if _, err := w.Write(content); err != nil || w.Close() != nil {
			t.Fatal(err)
		}
		var asked int64
		d, err := DecodeWithin(func(n int64) error { asked += n; return nil }, &stream, name)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(d); err != nil || !bytes.Equal(got, content) || asked < window || asked > window*5/4 {
			t.Errorf("%s: %d bytes and %v, after asking for %d", name, len(got), err, asked)
		}
	}
}

func TestABlockWithoutRoomIsNotRead(t *testing.T) {
	var stream bytes.Buffer
	for _, size := range []int{1000, 900, 100_000} {
		w := compress.NewWriter(0, compress.LZ4)
		if err := w.Compress(make([]byte, size)); err != nil {
			t.Fatal(err)
		}
		stream.Write(w.Data)
	}
	full, left := errors.New("no room"), int64(10_000)
	got, err := io.ReadAll(UnframeWithin(func(n int64) error {
		if left -= n; left < 0 {
			return full
		}
		return nil
	}, &stream))
	if len(got) != 1900 || !errors.Is(err, full) {
		t.Errorf("got %d bytes and %v", len(got), err)
	}
}
