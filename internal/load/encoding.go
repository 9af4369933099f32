package load

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const byteOrderMark = "\ufeff"

var (
	utf16LE = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	utf16BE = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
)

// encodingNamed returns UTF-8, UTF-16 of a stated byte order, or a one-byte encoding.
func encodingNamed(name string) (encoding.Encoding, error) {
	registered, _ := ianaindex.IANA.Encoding(name)
	var own encoding.Encoding // by x/text's name for it, with any case and punctuation
	if i := slices.IndexFunc(charmap.All, func(e encoding.Encoding) bool { return fold(fmt.Sprint(e)) == fold(name) }); i >= 0 {
		own = charmap.All[i]
	}
	// The browsers' names come last, because they read ISO 8859-1 and ISO 8859-9 as the Windows encodings that resemble them.
	browsers, _ := htmlindex.Get(name)
	e := cmp.Or(registered, own, browsers)
	if e != unicode.UTF8 && e != utf16LE && e != utf16BE && !slices.Contains(charmap.All, e) {
		return nil, errors.New("want utf-8, utf-16le, utf-16be, or a one-byte encoding such as windows-1251, iso-8859-2 or macintosh; " +
			"convert others with iconv")
	}
	return e, nil
}

// markedEncodings take either byte order from a byte-order mark, and fail without one.
// UTF-32 comes first, because its little-endian mark begins with that of UTF-16.
var markedEncodings = []encoding.Encoding{
	utf32.UTF32(utf32.BigEndian, utf32.ExpectBOM),
	unicode.UTF16(unicode.BigEndian, unicode.ExpectBOM),
}

// announcedEncoding returns the encoding that a file's first bytes show, or nil. They show it by a byte-order mark, or,
// for UTF-16, by the zero bytes of two Latin characters.
func announcedEncoding(head []byte) encoding.Encoding {
	head = head[:min(len(head), 4)]
	for _, e := range markedEncodings {
		if _, err := e.NewDecoder().Bytes(head); err == nil {
			return e
		}
	}
	switch {
	case bytes.HasPrefix(head, []byte(byteOrderMark)):
		return unicode.UTF8
	case len(head) == 4 && head[0] != 0 && head[1] == 0 && head[2] != 0 && head[3] == 0:
		return utf16LE
	case len(head) == 4 && head[0] == 0 && head[1] != 0 && head[2] == 0 && head[3] != 0:
		return utf16BE
	}
	return nil
}

// utf8OrWindows reads a whole file, whose only accent may be on its last line. Windows-1252 is believed only
// if no part is UTF-8 and its letters beyond ASCII stand few together, as in Western languages.
func utf8OrWindows(r io.Reader, file string) (encoding.Encoding, error) {
	const longestRun = 3
	text := bufio.NewReaderSize(r, 64<<10)
	line, firstInvalid, run, anyUTF8, foreign := 1, 0, 0, false, false
	for {
		chunk, err := text.Peek(text.Size())
		atEnd := errors.Is(err, io.EOF)
		if err != nil && !atEnd {
			return nil, place{file: file}.errorf("%w", err)
		}
		i := 0
		for i < len(chunk) && (chunk[i] < utf8.RuneSelf || atEnd || utf8.FullRune(chunk[i:])) {
			if chunk[i] < utf8.RuneSelf {
				i, run = i+1, 0
				continue
			}
			_, size := utf8.DecodeRune(chunk[i:])
			if size == 1 && firstInvalid == 0 {
				firstInvalid = line + bytes.Count(chunk[:i], []byte("\n"))
			}
			i, run, anyUTF8 = i+size, run+1, anyUTF8 || size > 1
			foreign = foreign || run > longestRun
		}
		line += bytes.Count(chunk[:i], []byte("\n"))
		_, _ = text.Discard(i) // They are in the buffer.
		switch {
		case firstInvalid > 0 && (anyUTF8 || foreign):
			return nil, place{file: file, line: firstInvalid}.errorf("the text is not UTF-8, and does not look like Windows-1252 throughout; " +
				"name its encoding with --encoding")
		case atEnd && firstInvalid > 0:
			return charmap.Windows1252, nil
		case atEnd:
			return unicode.UTF8, nil
		}
	}
}

// decode returns UTF-8 without a byte-order mark. Bytes that are wrong in e are left for isIntact to find.
func decode(r io.Reader, e encoding.Encoding) *bufio.Reader {
	if e != unicode.UTF8 {
		r = e.NewDecoder().Reader(r)
	}
	text := bufio.NewReaderSize(&stickyReader{r: r}, 64<<10)
	if head, _ := text.Peek(len(byteOrderMark)); string(head) == byteOrderMark {
		_, _ = text.Discard(len(head))
	}
	return text
}

func isIntact(text string, e encoding.Encoding) bool {
	if e == unicode.UTF8 {
		return utf8.ValidString(text)
	}
	return !strings.ContainsRune(text, utf8.RuneError)
}

// stickyReader repeats its first error, so that one met while peeking is not lost.
type stickyReader struct {
	r   io.Reader
	err error
}

func (s *stickyReader) Read(p []byte) (n int, err error) {
	if s.err == nil {
		n, s.err = s.r.Read(p)
	}
	return n, s.err
}
