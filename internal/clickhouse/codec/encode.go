package codec

import (
	"io"
	"strings"
	"sync"

	"github.com/ClickHouse/ch-go/compress"
	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Frames is the name under which NewEncoder makes what Unframe reads.
const Frames = "frames"

// level is ClickHouse's default for http_zlib_compression_level.
const level = 3

// windowBits keeps an encoder small. Every result that is on its way has one, for as long as its client takes.
const windowBits = 19

type compressor interface {
	io.WriteCloser
	Flush() error
	Reset(io.Writer)
}

// compressors are in the order in which ClickHouse prefers them. The constructors fail only for wrong options.
var compressors = []*struct {
	name string
	make func() compressor
	idle sync.Pool
}{
	{name: "zstd", make: func() compressor {
		w, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithZeroFrames(true),
			zstd.WithWindowSize(1<<windowBits), zstd.WithLowerEncoderMem(true))
		return w
	}},
	{name: "br", make: func() compressor {
		return brotli.NewWriterOptions(nil, brotli.WriterOptions{Quality: level, LGWin: windowBits})
	}},
	{name: "lz4", make: func() compressor {
		w := lz4.NewWriter(nil)
		_ = w.Apply(lz4.BlockSizeOption(lz4.Block256Kb))
		return w
	}},
	{name: "gzip", make: func() compressor { w, _ := gzip.NewWriterLevel(nil, level); return w }},
	{name: "deflate", make: func() compressor { w, _ := zlib.NewWriterLevel(nil, level); return w }},
	{name: Frames, make: func() compressor { return &framer{blocks: compress.NewWriter(0, compress.LZ4)} }},
}

// Choose returns the Content-Encoding for a client's Accept-Encoding, or "" if it takes none that NewEncoder makes.
func Choose(accepted string) string {
	for _, c := range compressors {
		for offer := range strings.SplitSeq(strings.ReplaceAll(accepted, " ", ""), ",") {
			if name, weight, _ := strings.Cut(offer, ";q="); name == c.name && name != Frames &&
				(weight == "" || strings.Trim(weight, "0.") != "") {
				return name
			}
		}
	}
	return ""
}

// Encoder compresses a stream. Each Write is passed on at once.
type Encoder struct {
	c    compressor
	idle *sync.Pool
}

// NewEncoder takes Frames or what Choose returns. The caller closes it, which leaves w open.
func NewEncoder(w io.Writer, name string) *Encoder {
	for _, kind := range compressors {
		if kind.name == name {
			c, ok := kind.idle.Get().(compressor)
			if !ok {
				c = kind.make()
			}
			c.Reset(w)
			return &Encoder{c: c, idle: &kind.idle}
		}
	}
	panic("no encoder for " + name)
}

func (e *Encoder) Write(p []byte) (int, error) {
	n, err := e.c.Write(p)
	if err != nil || n == 0 {
		return n, err
	}
	return n, e.c.Flush()
}

// Close ends the stream.
func (e *Encoder) Close() error {
	err := e.c.Close()
	e.c.Reset(io.Discard)
	e.idle.Put(e.c)
	return err
}

// framer makes a block of each Write.
type framer struct {
	w      io.Writer
	blocks *compress.Writer
}

func (f *framer) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if err := f.blocks.Compress(p); err != nil {
		return 0, err
	}
	_, err := f.w.Write(f.blocks.Data)
	return len(p), err
}

func (f *framer) Reset(w io.Writer) { f.w = w }
func (*framer) Flush() error        { return nil }
func (*framer) Close() error        { return nil }
