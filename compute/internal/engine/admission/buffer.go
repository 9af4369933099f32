package admission

import (
	"io"
	"os"
	"strings"
	"sync"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

const chunkBytes = 16 << 10

var chunks = sync.Pool{New: func() any { return new([chunkBytes]byte) }}

// Buffer holds bytes for a request: in memory while the budget has some, and the rest in a file without a name.
// It is safe for concurrent use.
type Buffer struct {
	account *Account

	mu sync.Mutex
	// Invariant: all chunks are full once there is a file. The first chunk is not counted in the budget.
	chunks          []*[chunkBytes]byte
	file            *os.File
	size, diskBytes int64
	closed          bool
}

// NewBuffer returns an empty buffer, which is closed with the account at the latest.
func (a *Account) NewBuffer() *Buffer {
	if a == nil {
		a = &Account{}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	b := &Buffer{account: a, closed: a.closed}
	if a.buffers == nil {
		a.buffers = map[*Buffer]bool{}
	}
	a.buffers[b] = true
	return b
}

// Len counts the bytes that were written.
func (b *Buffer) Len() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.size
}

// Write appends p, or fails with NOT_ENOUGH_SPACE.
func (b *Buffer) Write(p []byte) (written int, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return 0, errClosed
	}
	for written < len(p) && b.file == nil && (b.size%chunkBytes > 0 || b.addChunk()) {
		n := copy(b.chunks[len(b.chunks)-1][b.size%chunkBytes:], p[written:])
		b.size, written = b.size+int64(n), written+n
	}
	if written == len(p) {
		return written, nil
	}
	n, err := b.writeFile(p[written:])
	b.size += int64(n)
	return written + n, err
}

// ReadFrom appends all of r. It spares io.Copy its own buffer, which is large beside most requests.
func (b *Buffer) ReadFrom(r io.Reader) (int64, error) {
	chunk := chunks.Get().(*[chunkBytes]byte)
	defer chunks.Put(chunk)
	return io.CopyBuffer(struct{ io.Writer }{b}, r, chunk[:])
}

// addChunk reports whether there was memory for one more. No buffer takes more than a quarter of all.
func (b *Buffer) addChunk() bool {
	if budget := b.account.budget; budget != nil && len(b.chunks) > 0 {
		s := &budget.shares[buffering]
		if b.size >= s.largeBytes/4 || !s.large.TryAcquire(chunkBytes) {
			return false
		}
	}
	b.chunks = append(b.chunks, chunks.Get().(*[chunkBytes]byte))
	return true
}

func (b *Buffer) writeFile(p []byte) (n int, err error) {
	d, size := &b.account.budget.disk, int64(len(p))
	if d.used.Add(size)+d.spilled.Load() > d.most {
		d.used.Add(-size)
		d.refused.Store(true)
		return 0, d.errFull()
	}
	b.diskBytes += size
	b.account.diskBytes.Add(size)
	if b.file == nil {
		err = b.createFile(d.dir)
	}
	if err == nil {
		n, err = b.file.Write(p)
	}
	if err != nil {
		return n, cherr.New(cherr.NotEnoughSpace, "Cannot write a temporary file: %v", err)
	}
	return n, nil
}

func (b *Buffer) createFile(dir string) (err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil { // It may have been wiped.
		return err
	}
	if b.file, err = os.CreateTemp(dir, "request"); err != nil {
		return err
	}
	_ = os.Remove(b.file.Name()) // Only a wipe can have been first.
	b.account.mu.Lock()
	defer b.account.mu.Unlock()
	b.account.list()
	return nil
}

// ReadAt reads what was written at an offset.
func (b *Buffer) ReadAt(p []byte, offset int64) (read int, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return 0, errClosed
	}
	inMemory := min(int64(len(b.chunks))*chunkBytes, b.size)
	for read < len(p) && offset < inMemory {
		start := offset % chunkBytes
		n := copy(p[read:], b.chunks[offset/chunkBytes][start:min(chunkBytes, start+inMemory-offset)])
		offset, read = offset+int64(n), read+n
	}
	switch {
	case read == len(p):
		return read, nil
	case b.file == nil:
		return read, io.EOF
	}
	n, err := b.file.ReadAt(p[read:], offset-inMemory)
	return read + n, err
}

// From returns a reader of what has been written from an offset on.
func (b *Buffer) From(offset int64) *io.SectionReader {
	return io.NewSectionReader(b, offset, b.Len()-offset)
}

// Prefix returns the first n bytes. The caller counts their memory.
func (b *Buffer) Prefix(n int64) (string, error) {
	var text strings.Builder
	text.Grow(int(n))
	chunk := chunks.Get().(*[chunkBytes]byte)
	defer chunks.Put(chunk)
	_, err := io.CopyBuffer(&text, io.NewSectionReader(b, 0, n), chunk[:])
	return text.String(), err
}

// Close gives the memory and the disk space back. It may be called again.
func (b *Buffer) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	a := b.account
	if a.budget != nil && len(b.chunks) > 1 {
		a.budget.shares[buffering].large.Release(int64(len(b.chunks)-1) * chunkBytes)
	}
	for _, chunk := range b.chunks {
		chunks.Put(chunk)
	}
	if b.file != nil {
		b.file.Close()
	}
	if b.diskBytes > 0 {
		a.budget.disk.used.Add(-b.diskBytes)
		a.diskBytes.Add(-b.diskBytes)
	}
	b.chunks, b.file, b.diskBytes, b.closed = nil, nil, 0, true
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.buffers, b)
}
