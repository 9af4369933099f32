// Package codec does and undoes the compressions of ClickHouse's HTTP interface.
// A stream that ends early is an error, never a shorter stream.
package codec

import (
	"bufio"
	"compress/bzip2"
	"encoding/binary"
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

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

const (
	maxWindow = 128 << 20
	// leastWindow is allowed to every frame of a zstd or xz stream. Beyond it, none may have a larger one than the first.
	leastWindow = 2 << 20
)

// Room reserves memory before a decoder takes it, or refuses with an error. A nil Room allows any amount.
type Room func(bytes int64) error

func (room Room) ask(bytes int64) error {
	if room == nil {
		return nil
	}
	return room(bytes)
}

// Decode undoes a Content-Encoding.
func Decode(r io.Reader, encoding string) (io.Reader, error) { return DecodeWithin(nil, r, encoding) }

// DecodeWithin is Decode for a client's stream, whose decoder must have room.
func DecodeWithin(room Room, r io.Reader, encoding string) (io.Reader, error) {
	var bytes int64
	var open func() (io.Reader, error)
	switch strings.ToLower(encoding) {
	case "", "identity", "none":
		return r, nil
	case "gzip", "gz":
		bytes, open = 128<<10, func() (io.Reader, error) { return gzip.NewReader(r) }
	case "deflate":
		bytes, open = 128<<10, func() (io.Reader, error) { return zlib.NewReader(r) }
	case "br", "brotli":
		in := bufio.NewReader(r)
		bytes, open = brotliWindow(in)+1<<20, func() (io.Reader, error) { return brotli.NewReader(in), nil }
	case "lz4": // A block and its content have up to 4 MiB each.
		bytes, open = 8<<20, func() (io.Reader, error) { return lz4.NewReader(r), nil }
	case "bz2":
		bytes, open = 4<<20, func() (io.Reader, error) { return bzip2.NewReader(r), nil }
	case "snappy":
		bytes, open = 256<<10, func() (io.Reader, error) { return snappy.NewReader(r), nil }
	case "xz", "lzma":
		in := bufio.NewReader(r)
		window := min(max(xzWindow(in), leastWindow), maxWindow)
		bytes, open = window+256<<10, func() (io.Reader, error) { return xz.NewReader(in, uint32(window)) }
	case "zstd", "zst":
		in := bufio.NewReader(r)
		window := min(max(zstdWindow(in), leastWindow), maxWindow)
		bytes, open = window+2<<20, func() (io.Reader, error) {
			// Without concurrency the decoder starts no goroutine, and needs no closing.
			return zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(uint64(window)))
		}
	default:
		return nil, cherr.New(cherr.NotImplemented, "Unknown Content-Encoding %q", encoding)
	}
	if err := room.ask(bytes); err != nil {
		return nil, err
	}
	return open()
}

// Unframe undoes ClickHouse's own checksummed blocks, which compress=1 and decompress=1 ask for.
func Unframe(r io.Reader) io.Reader { return UnframeWithin(nil, r) }

// UnframeWithin is Unframe for a client's stream, whose largest block must have room.
func UnframeWithin(room Room, r io.Reader) io.Reader {
	source := bufio.NewReader(r)
	return &unframer{source: source, blocks: compress.NewReader(source), room: room}
}

type unframer struct {
	source *bufio.Reader
	blocks *compress.Reader
	room   Room
	// granted is the room so far, and due what is unread of the current block's content.
	granted, due int64
}

// nextBlock makes room for a block by its header: a checksum, the method, the block's size and that of its content.
func (u *unframer) nextBlock() error {
	header, err := u.source.Peek(16 + 1 + 4 + 4)
	if errors.Is(err, io.EOF) && len(header) > 0 {
		return io.ErrUnexpectedEOF
	}
	if err != nil {
		return err
	}
	size, content := int64(binary.LittleEndian.Uint32(header[17:])), int64(binary.LittleEndian.Uint32(header[21:]))
	if size+content > u.granted {
		need := 2 * max(size, content) // Later blocks of this length then fit, however they compress.
		if err := u.room.ask(need - u.granted); err != nil {
			return err
		}
		u.granted = need
	}
	u.due = content
	return nil
}

func (u *unframer) Read(p []byte) (int, error) {
	if u.due == 0 {
		if err := u.nextBlock(); err != nil {
			return 0, err
		}
	}
	n, err := u.blocks.Read(p)
	u.due -= int64(n)
	if errors.Is(err, io.EOF) {
		return n, io.ErrUnexpectedEOF // It ended inside a block.
	}
	return n, err
}
