// Package codec does and undoes the compressions of ClickHouse's HTTP interface.
// A stream that ends early is an error, never a shorter stream.
package codec

import (
	"compress/bzip2"
	"errors"
	"io"
	"strings"

	"github.com/ClickHouse/ch-go/compress"
	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
	"github.com/pierrec/lz4/v4"

	"github.com/tidehouse/tidehouse/compute/internal/cherr"
)

const maxWindow = 128 << 20

// Decode undoes a Content-Encoding.
func Decode(r io.Reader, encoding string) (io.Reader, error) {
	switch strings.ToLower(encoding) {
	case "", "identity", "none":
		return r, nil
	case "gzip", "gz":
		return gzip.NewReader(r)
	case "deflate":
		return zlib.NewReader(r)
	case "br", "brotli":
		return brotli.NewReader(r), nil
	case "lz4":
		return lz4.NewReader(r), nil
	case "bz2":
		return bzip2.NewReader(r), nil
	case "snappy":
		return snappy.NewReader(r), nil
	case "xz", "lzma":
		return xz.NewReader(r, maxWindow)
	case "zstd", "zst":
		// Without concurrency the decoder starts no goroutine, and needs no closing.
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
	}
	return nil, cherr.New(cherr.NotImplemented, "Unknown Content-Encoding %q", encoding)
}

// Unframe undoes ClickHouse's own checksummed blocks, which compress=1 and decompress=1 ask for.
func Unframe(r io.Reader) io.Reader {
	source := &counter{r: r}
	return &unframer{source: source, blocks: compress.NewReader(source)}
}

type unframer struct {
	source *counter
	blocks *compress.Reader
}

func (u *unframer) Read(p []byte) (int, error) {
	before := u.source.n
	n, err := u.blocks.Read(p)
	if errors.Is(err, io.EOF) {
		if u.source.n == before {
			return n, io.EOF
		}
		return n, io.ErrUnexpectedEOF // It ended inside a block.
	}
	return n, err
}

type counter struct {
	r io.Reader
	n int64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	c.n += int64(n)
	return n, err
}
