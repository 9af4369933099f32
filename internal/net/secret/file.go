package secret

import (
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"
)

// FreshFor is how long what was read from a file is used before the file is read again.
const FreshFor = 500 * time.Millisecond

// File follows a file that may be replaced while the process runs. It is safe for concurrent use.
type File[T any] struct {
	path  string
	parse func(text string) (T, error)
	log   *slog.Logger

	mu      sync.Mutex
	readAt  time.Time
	text    string // as last read, whether or not it was good
	current T
}

// Follow reads a file. parse must refuse an empty text, and its errors must repeat none of it. log is told of later changes.
func Follow[T any](path string, parse func(text string) (T, error), log *slog.Logger) (*File[T], error) {
	f := &File[T]{path: path, parse: parse, log: log, readAt: time.Now()}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	f.text = string(text)
	if f.current, err = parse(f.text); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

// Get returns what the file says. While it is missing or makes no sense, its last good contents hold.
func (f *File[T]) Get() T {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.readAt) < FreshFor {
		return f.current
	}
	text, err := os.ReadFile(f.path)
	f.readAt = time.Now()
	if string(text) == f.text {
		return f.current
	}
	f.text = string(text)
	var fresh T
	if err == nil {
		fresh, err = f.parse(f.text)
	}
	if err != nil {
		f.log.Warn("keeping the earlier secrets", "file", f.path, "error", err)
		return f.current
	}
	f.log.Info("read new secrets", "file", f.path)
	f.current = fresh
	return fresh
}
