package codec

import (
	"bufio"
	"encoding/binary"

	"github.com/klauspost/compress/zstd"
)

// These functions read, from the start of a stream, how many past bytes its decoder must keep. They leave it to the
// decoder to refuse a stream that has no such start.

// unknownWindow is the largest that the usual levels of the formats' own tools use.
const unknownWindow = 8 << 20

func zstdWindow(in *bufio.Reader) int64 {
	start, _ := in.Peek(zstd.HeaderMaxSize)
	var h zstd.Header
	switch {
	case h.Decode(start) != nil || h.Skippable:
		return unknownWindow
	case h.SingleSegment:
		return int64(min(h.FrameContentSize, maxWindow))
	}
	return int64(min(h.WindowSize, maxWindow))
}

// xzWindow finds the size of the dictionary among the filters of the first block.
func xzWindow(in *bufio.Reader) int64 {
	const streamHeader, lzma2 = 12, 0x21
	start, _ := in.Peek(streamHeader + 1)
	if len(start) <= streamHeader {
		return unknownWindow
	}
	start, _ = in.Peek(streamHeader + 4*(int(start[streamHeader])+1))
	if len(start) < streamHeader+2 {
		return unknownWindow
	}
	flags, rest := start[streamHeader+1], start[streamHeader+2:]
	number := func() uint64 {
		n, size := binary.Uvarint(rest)
		rest = rest[max(size, 0):]
		return n
	}
	for _, sizeIsGiven := range []byte{0x40, 0x80} {
		if flags&sizeIsGiven != 0 {
			number()
		}
	}
	for range flags&3 + 1 {
		id, size := number(), number()
		if id == lzma2 && len(rest) > 0 && rest[0] <= 40 {
			return int64(2|rest[0]&1) << (rest[0]/2 + 11)
		}
		rest = rest[min(size, uint64(len(rest))):]
	}
	return unknownWindow
}

// brotliWindow is exact from 256 KiB on.
func brotliWindow(in *bufio.Reader) int64 {
	start, _ := in.Peek(1)
	if len(start) == 0 || start[0]&1 == 0 {
		return 1 << 16
	}
	return 1 << (17 + start[0]>>1&7)
}
