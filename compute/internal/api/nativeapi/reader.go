package nativeapi

import (
	"bufio"
	"encoding/binary"
	"io"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

const (
	bufferBytes = 64 << 10
	// clientBufferBytes is smaller, since every connection has one, however idle.
	clientBufferBytes = 16 << 10
	// textCopies is how often a setting or a parameter is in memory on its way to the engine.
	textCopies = 4
)

// reader reads the protocol's primitives. After its first error every read gives a zero, so a caller checks err
// only in loops and at the end. It allocates for bytes that have arrived, and little on a promised length.
type reader struct {
	src *bufio.Reader
	// echo, if set, is given every byte that is read.
	echo func([]byte)
	err  error
	// account, if set, is that of the client which is read. Texts count for textUse while countsTexts is set.
	account     *admission.Account
	textUse     admission.Use
	countsTexts bool
}

// counting runs read, and counts the texts that it reads for a use.
func (r *reader) counting(use admission.Use, read func()) {
	r.textUse, r.countsTexts = use, true
	read()
	r.countsTexts = false
}

func newReader(src io.Reader) *reader { return &reader{src: bufio.NewReaderSize(src, bufferBytes)} }

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

func (r *reader) refuse(code cherr.Code, format string, args ...any) {
	if r.err == nil {
		r.err = cherr.New(code, format, args...)
	}
}

// peek waits for n bytes and returns all that have arrived, or nil. They are valid until the next peek.
func (r *reader) peek(n int) []byte {
	if r.err != nil {
		return nil
	}
	p, err := r.src.Peek(max(n, r.src.Buffered()))
	if err != nil {
		r.err = err
		return nil
	}
	if len(p) < r.src.Buffered() {
		return r.peek(n)
	}
	return p
}

// consume passes p, which is the start of what peek returned.
func (r *reader) consume(p []byte) {
	if r.echo != nil {
		r.echo(p)
	}
	_, _ = r.src.Discard(len(p)) // They are in the buffer.
}

// each reads n bytes, and shows them to visit piece by piece.
func (r *reader) each(n uint64, visit func([]byte)) {
	for n > 0 && r.err == nil {
		p := r.peek(1)
		p = p[:min(n, uint64(len(p)))]
		visit(p)
		r.consume(p)
		n -= uint64(len(p))
	}
}

func (r *reader) skip(n uint64) { r.each(n, func([]byte) {}) }

// fixed reads a little-endian number of up to 8 bytes.
func (r *reader) fixed(size int) uint64 {
	var number [8]byte
	if p := r.peek(size); p != nil {
		copy(number[:], p[:size])
		r.consume(p[:size])
	}
	return binary.LittleEndian.Uint64(number[:])
}

func (r *reader) varint() uint64 {
	for size := 1; ; size++ {
		p := r.peek(size)
		if p == nil {
			return 0
		}
		switch number, n := binary.Uvarint(p); {
		case n > 0:
			r.consume(p[:n])
			return number
		case n < 0:
			r.refuse(cherr.IncorrectData, "A number in the packet has more than 64 bits")
		}
	}
}

// within returns n, or refuses it if it is above the limit.
func (r *reader) within(n, limit uint64, what string) uint64 {
	if n > limit {
		r.refuse(cherr.LimitExceeded, "Too many %s: %d, and the limit is %d", what, n, limit)
		return 0
	}
	return n
}

// textSize reads the length that stands before a text.
func (r *reader) textSize(limit int, what string) uint64 {
	size := r.varint()
	if size > uint64(limit) {
		r.refuse(cherr.TooLargeString, "%s has %d bytes, and the limit is %d", what, size, limit)
	}
	return size
}

func (r *reader) text(limit int, what string) string { return r.textOf(r.textSize(limit, what)) }

func (r *reader) textOf(size uint64) string {
	if r.countsTexts && r.err == nil && size > 0 {
		r.fail(r.account.Reserve(r.textUse, textCopies*int64(size)))
	}
	var text strings.Builder
	r.each(size, func(p []byte) { text.Write(p) })
	return text.String()
}

// name reads one of the protocol's many short strings.
func (r *reader) name() string { return r.text(maxNameBytes, "A name") }

// skipStrings passes n strings. It is the hot loop of an insert, so it takes all that lie whole in the buffer at once.
func (r *reader) skipStrings(n uint64) {
	for n > 0 && r.err == nil {
		p, at := r.peek(1), 0
		for ; n > 0; n-- {
			size, head := binary.Uvarint(p[at:])
			if head <= 0 || size > uint64(len(p)-at-head) {
				break
			}
			at += head + int(size)
		}
		if r.consume(p[:at]); n > 0 {
			r.skip(r.varint())
			n--
		}
	}
}

// record returns the bytes that read consumes.
func (r *reader) record(read func()) (raw []byte) {
	outer := r.echo
	r.echo = func(p []byte) {
		if raw = append(raw, p...); outer != nil {
			outer(p)
		}
	}
	read()
	r.echo = outer
	return raw
}

func (r *reader) skipVarints(n int) {
	for range n {
		r.varint()
	}
}
