package nativeapi

import (
	"bytes"
	"cmp"
	"encoding/binary"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

const (
	feedFrameBytes = 1 << 20
	// feedReserve is held back for a block's last frame, so that it has enough ways to be cut.
	feedReserve = 64
)

// feed writes a client's blocks as Data packets for the engine.
//
// The engine finds a block's end by decoding it, and would take what follows for packets, even a Query that the
// door never saw. So a client's bytes reach it only inside frames, and wherever it may disagree about a
// block's end, it meets an error:
//
//   - If it expects a packet where a frame starts, the frame's first byte is no packet's number.
//   - If it expects a frame where a packet starts, it finds Ping packets, which are no frame's header.
type feed struct {
	write func([]byte) error
	// frameBytes is the content of a frame, by default feedFrameBytes.
	frameBytes int
	// err is the first failure. After it, blocks are dropped.
	err error

	used         bool // by a block with columns
	content, out []byte
}

var pings = bytes.Repeat([]byte{clientPing}, frameHeaderBytes)

// begin starts a packet, whose block then comes through add.
func (f *feed) begin(table string) {
	if f.out = f.out[:0]; f.used {
		f.out = append(f.out, pings...)
	}
	f.out = append(binary.AppendUvarint(append(f.out, clientData), uint64(len(table))), table...)
}

func (f *feed) add(p []byte) {
	if f.err != nil {
		return
	}
	if f.content = append(f.content, p...); len(f.content) >= cmp.Or(f.frameBytes, feedFrameBytes)+feedReserve {
		f.flush(len(f.content) - feedReserve)
	}
}

func (f *feed) end(size blockSize) {
	f.used = f.used || size.columns > 0
	if f.flush(len(f.content)); size.columns == 0 {
		f.content, f.out = nil, nil
	}
}

func (f *feed) flush(n int) {
	if f.err != nil {
		return
	}
	out, ok := appendSafeFrames(f.out, f.content[:n], 3)
	if !ok {
		f.err = cherr.New(cherr.IncorrectData, "Cannot cut a block of %d bytes into frames", n)
		return
	}
	f.err = f.write(out)
	f.out, f.content = out[:0], append(f.content[:0], f.content[n:]...)
}

// appendSafeFrames appends content in at most that many frames, cut so that none starts like a packet.
// Three cuts in four will do.
func appendSafeFrames(to, content []byte, frames int) (_ []byte, ok bool) {
	const packetNumbers = 32
	for n := len(content); n > 0 && (frames > 1 || n == len(content)); n-- {
		out := appendFrame(to, content[:n])
		if out[len(to)]&0x7f < packetNumbers {
			continue
		}
		if n == len(content) {
			return out, true
		}
		if out, ok = appendSafeFrames(out, content[n:], frames-1); ok {
			return out, true
		}
	}
	return nil, false
}
