package nativeapi

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/go-faster/city"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// A frame is a piece of a compressed block: a checksum of the rest, the method, the size from the method on,
// the size of the content, and the compressed content.
type frame []byte

const (
	checksumBytes    = 16
	frameHeaderBytes = checksumBytes + 1 + 4 + 4

	methodNone = 0x02
	methodLZ4  = 0x82
	methodZSTD = 0x90
)

func knownMethod(b byte) bool { return b == methodNone || b == methodLZ4 || b == methodZSTD }

func (f frame) method() byte { return f[checksumBytes] }
func (f frame) size() uint64 {
	return checksumBytes + uint64(binary.LittleEndian.Uint32(f[checksumBytes+1:]))
}
func (f frame) contentSize() uint64 { return uint64(binary.LittleEndian.Uint32(f[checksumBytes+5:])) }

func (f frame) checksum() (sum [checksumBytes]byte) {
	hash := city.CH128(f[checksumBytes:])
	binary.LittleEndian.PutUint64(sum[:], hash.Low)
	binary.LittleEndian.PutUint64(sum[8:], hash.High)
	return sum
}

// appendFrame appends a frame that holds content as it is.
func appendFrame(to, content []byte) []byte {
	start := len(to)
	to = append(append(to, make([]byte, checksumBytes)...), methodNone)
	to = binary.LittleEndian.AppendUint32(to, uint32(frameHeaderBytes-checksumBytes+len(content)))
	to = binary.LittleEndian.AppendUint32(to, uint32(len(content)))
	to = append(to, content...)
	sum := frame(to[start:]).checksum()
	copy(to[start:], sum[:])
	return to
}

// frame reads and checks a frame, into buf if it has room.
func (r *reader) frame(buf []byte) frame {
	head := frame(r.peek(frameHeaderBytes))
	switch {
	case head == nil:
		return nil
	case !knownMethod(head.method()):
		r.refuse(cherr.UnknownCompression, "Compression method 0x%02x is none of NONE, LZ4 and ZSTD", head.method())
	case head.size() < frameHeaderBytes:
		r.refuse(cherr.CannotDecompress, "A compressed frame is shorter than its header")
	}
	r.within(max(head.size(), head.contentSize()), maxFrameBytes, "bytes in a compressed frame")
	f := frame(slices.Grow(buf[:0], int(min(head.size(), engineFrameBytes))))
	r.each(head.size(), func(p []byte) { f = append(f, p...) })
	if r.err == nil && f.checksum() != [checksumBytes]byte(f) {
		r.refuse(cherr.ChecksumMismatch, "A compressed frame does not match its checksum")
	}
	if r.err != nil {
		return nil
	}
	return f
}

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(maxFrameBytes))
})

// appendContent appends what the frame holds.
func (f frame) appendContent(to []byte) (_ []byte, err error) {
	const lz4BestRatio = 255
	start, packed, size := len(to), f[frameHeaderBytes:], int(f.contentSize())
	switch {
	case f.method() == methodNone:
		to = append(to, packed...)
	case f.method() == methodZSTD:
		var decoder *zstd.Decoder
		if decoder, err = zstdDecoder(); err == nil {
			to, err = decoder.DecodeAll(packed, to)
		}
	case size <= lz4BestRatio*len(packed):
		to = slices.Grow(to, size)
		var n int
		n, err = lz4.UncompressBlock(packed, to[start:start+size])
		to = to[:start+n]
	}
	if err != nil || len(to)-start != size {
		return nil, cherr.New(cherr.CannotDecompress, "A compressed frame does not hold the %d bytes that it declares", size)
	}
	return to, nil
}

// unframer gives the content of a client's frames. It takes a frame from the stream only when asked for more.
type unframer struct {
	from         *reader
	frame        frame
	content, due []byte
	// room is the memory that the client's account has for frame and content.
	room uint64
}

// makeRoom waits for the memory of the next frame. It leaves a header that is no frame's to be refused by whoever reads it.
func (u *unframer) makeRoom() {
	head := frame(u.from.peek(frameHeaderBytes))
	if head == nil || !knownMethod(head.method()) || max(head.size(), head.contentSize()) > maxFrameBytes {
		return
	}
	need := max(head.size(), uint64(cap(u.frame))) + max(head.contentSize(), uint64(cap(u.content)))
	if need <= u.room {
		return
	}
	u.frame, u.content, u.due, u.room = nil, nil, nil, head.size()+head.contentSize()
	u.from.account.Release(admission.Frames)
	u.from.fail(u.from.account.Reserve(admission.Frames, int64(u.room)))
	if u.from.err == nil && u.from.account != nil {
		u.frame, u.content = make(frame, 0, head.size()), make([]byte, 0, head.contentSize())
	}
}

func (u *unframer) Read(p []byte) (_ int, err error) {
	if len(u.due) == 0 {
		u.makeRoom()
		if u.frame = u.from.frame(u.frame); u.frame == nil {
			return 0, u.from.err
		}
		if u.content, err = u.frame.appendContent(u.content[:0]); err != nil {
			return 0, err
		}
		if u.due = u.content; len(u.due) == 0 {
			return 0, cherr.New(cherr.CannotDecompress, "A compressed frame is empty")
		}
	}
	n := copy(p, u.due)
	u.due = u.due[n:]
	return n, nil
}
