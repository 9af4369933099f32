package load

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"sync/atomic"
)

// input is a file that can be read several times. It is open only meanwhile, so a load may have any number.
type input struct {
	name   string
	size   int64
	limits Limits
	// copy holds the bytes of a pipe or other source that can be read only once. It is unlinked, so it ends with the process.
	copy *os.File
}

// open returns the input with that file name. The name "-" stands for l.In.
func (l *Loader) open(ctx context.Context, name string) (*input, error) {
	if name == "-" {
		return l.Spool.copy(ctx, cmp.Or(l.InName, "standard input"), l.In)
	}
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	switch info, err := f.Stat(); {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, fmt.Errorf("%s is a folder; name the files in it", name)
	case info.Mode().IsRegular() && name != "/dev/stdin":
		return &input{name: name, size: info.Size()}, nil
	}
	return l.Spool.copy(ctx, name, f)
}

// Spool is where a load keeps copies of what it can read only once. The zero value is the system's temporary folder.
type Spool struct {
	Dir string
	// MaxBytes, if set, bounds each copy.
	MaxBytes int64
}

func (s Spool) copy(ctx context.Context, name string, r io.Reader) (*input, error) {
	f, err := os.CreateTemp(s.Dir, "tidehouse-load-")
	if err == nil {
		err = os.Remove(f.Name())
	}
	if err != nil {
		return nil, fmt.Errorf("make a temporary copy of %s: %w", name, err)
	}
	in, done := &input{name: name, copy: f}, make(chan error, 1)
	// A read of a pipe cannot be interrupted. After ctx has ended, the goroutine ends with its next write.
	go func() {
		var err error
		most := cmp.Or(s.MaxBytes, math.MaxInt64-1)
		if in.size, err = io.Copy(struct{ io.Writer }{f}, io.LimitReader(r, most+1)); in.size > most {
			err = fmt.Errorf("it has more than %d bytes", most)
		}
		done <- err
	}()
	select {
	case err = <-done:
	case <-ctx.Done():
	}
	// Ctrl-C also ends the program that feeds the pipe, which looks like the end of the data.
	if err = errors.Join(err, ctx.Err()); err != nil {
		f.Close()
		return nil, fmt.Errorf("make a temporary copy of %s: %w", name, err)
	}
	return in, nil
}

func (in *input) close() {
	if in.copy != nil {
		in.copy.Close()
	}
}

// raw calls use with the bytes as they are stored, up to the size that the file had at first.
func (in *input) raw(use func(*io.SectionReader) error) error {
	f := in.copy
	if f == nil {
		var err error
		if f, err = os.Open(in.name); err != nil {
			return err
		}
		defer f.Close()
	}
	if err := use(io.NewSectionReader(f, 0, in.size)); err != nil {
		return err
	}
	if info, err := f.Stat(); err != nil || info.Size() != in.size {
		return errors.Join(err, in.errChanged())
	}
	return nil
}

func (in *input) errChanged() error { return fmt.Errorf("%s changed while it was read", in.name) }

// read calls use with the decompressed bytes, and adds the stored bytes that it has read to done.
func (in *input) read(ctx context.Context, done *atomic.Int64, use func(io.Reader) error) error {
	return in.raw(func(stored *io.SectionReader) error {
		r, err := decompress(countingFile{ctx, stored, done}, in.size, in.name, in.limits)
		if err != nil {
			return fmt.Errorf("%s: %w", in.name, err)
		}
		return use(&boundedReader{ctx: ctx, r: r, of: in})
	})
}

// start returns up to n decompressed bytes.
func (in *input) start(ctx context.Context, n int64) ([]byte, error) {
	var head bytes.Buffer
	err := in.read(ctx, new(atomic.Int64), func(r io.Reader) error {
		if _, err := head.ReadFrom(io.LimitReader(r, n)); err != nil {
			return fmt.Errorf("%s: %w", in.name, err)
		}
		return nil
	})
	return head.Bytes(), err
}

// boundedReader fails once ctx has ended, or a file has unpacked to more than it may. A few stored bytes can unpack for minutes.
type boundedReader struct {
	ctx  context.Context
	r    io.Reader
	of   *input
	read int64
}

func (b *boundedReader) Read(p []byte) (int, error) {
	if l := b.of.limits; l.ratio > 0 && b.read > max(l.freeBytes, l.ratio*b.of.size) {
		return 0, fmt.Errorf("it unpacks to more than %d MiB and %d times its size%s", l.freeBytes>>20, l.ratio, l.remedy())
	}
	if err := b.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := b.r.Read(p)
	b.read += int64(n)
	return n, err
}

// countingFile counts what is read, and fails once ctx has ended.
type countingFile struct {
	ctx  context.Context
	file io.ReaderAt
	done *atomic.Int64
}

func (w countingFile) ReadAt(p []byte, offset int64) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := w.file.ReadAt(p, offset)
	w.done.Add(int64(n))
	return n, err
}
