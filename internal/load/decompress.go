package load

import (
	"archive/zip"
	"bufio"
	"cmp"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
	"github.com/pierrec/lz4/v4"
)

var errSpreadsheet = errors.New("this is a spreadsheet; save it as CSV")

// decompress returns a file's content, recognizing its compression by its first bytes. Brotli has no such bytes, so its name decides.
func decompress(file io.ReaderAt, size int64, name string, limits Limits) (r io.Reader, err error) {
	stored := bufio.NewReaderSize(io.NewSectionReader(file, 0, size), 64<<10)
	head, _ := stored.Peek(10) // An error comes again with the first read.
	starts := func(magic string) bool { return strings.HasPrefix(string(head), magic) }
	switch {
	case starts("\x1f\x8b"):
		r, err = gzip.NewReader(stored)
	case starts("\x28\xb5\x2f\xfd"), starts("\x50\x2a\x4d\x18"):
		// Without concurrency the decoder starts no goroutine, and needs no closing.
		r, err = zstd.NewReader(stored, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(uint64(limits.window())))
	case starts("\xfd7zXZ\x00"):
		r, err = xz.NewReader(stored, uint32(limits.window()))
	case starts("BZh") && strings.HasSuffix(string(head), "1AY&SY"):
		r = bzip2.NewReader(stored)
	case starts("\x04\x22\x4d\x18"):
		r = lz4.NewReader(stored)
	case starts("PK\x03\x04"):
		r, err = onlyMember(file, size)
	case starts("\xd0\xcf\x11\xe0"):
		err = errSpreadsheet
	case strings.HasSuffix(strings.ToLower(name), ".br"):
		r = brotli.NewReader(stored)
	default:
		return stored, nil
	}
	if err != nil {
		return nil, cmp.Or(limits.explainWindow(err), err)
	}
	return unpacked{r, limits}, nil
}

func onlyMember(file io.ReaderAt, size int64) (io.Reader, error) {
	directory := &limitedFile{ReaderAt: file, left: mostDirectoryBytes}
	archive, err := zip.NewReader(directory, size)
	if err != nil {
		return nil, err
	}
	directory.left = math.MaxInt64
	members := slices.DeleteFunc(archive.File, func(f *zip.File) bool {
		return f.FileInfo().IsDir() || strings.HasPrefix(f.Name, "__MACOSX/")
	})
	if slices.ContainsFunc(members, func(f *zip.File) bool { return f.Name == "[Content_Types].xml" || f.Name == "content.xml" }) {
		return nil, errSpreadsheet
	}
	if len(members) != 1 {
		return nil, fmt.Errorf("the archive holds %d files; unpack it and name those to load", len(members))
	}
	return members[0].Open()
}

// limitedFile fails once left bytes have been read. It bounds an archive's list of files, which zip reads whole into memory.
type limitedFile struct {
	io.ReaderAt
	left int64
}

func (f *limitedFile) ReadAt(p []byte, offset int64) (int, error) {
	f.left -= int64(len(p))
	if f.left < 0 {
		return 0, errors.New("the archive holds many files; unpack it and name those to load")
	}
	return f.ReaderAt.ReadAt(p, offset)
}

// explainWindow returns nil unless err says that a decompressor needs too much memory.
func (l Limits) explainWindow(err error) error {
	if !errors.Is(err, zstd.ErrWindowSizeExceeded) && !errors.Is(err, zstd.ErrDecoderSizeExceeded) && !errors.Is(err, xz.ErrMemlimit) {
		return nil
	}
	return fmt.Errorf("unpacking it takes a window of more than %d MiB; unpack it first%s", l.window()>>20, l.remedy())
}

// unpacked rewords a decompressor's errors, so that none is mistaken for the end of the file.
type unpacked struct {
	io.Reader
	limits Limits
}

func (u unpacked) Read(p []byte) (int, error) {
	n, err := u.Reader.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // An error that wraps EOF is a file that ended early.
		err = cmp.Or(u.limits.explainWindow(err), errors.New("the compressed data is damaged or cut short: "+err.Error()))
	}
	return n, err
}
