package load

import (
	"io"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

func TestEncodingsAreKnownByTheirUsualNames(t *testing.T) {
	for names, want := range map[string]encoding.Encoding{
		"utf-8 UTF8": unicode.UTF8, "utf-16le": utf16LE, "UTF-16BE": utf16BE,
		"windows-1251 cp1251 Windows_1251": charmap.Windows1251, "iso-8859-2 latin2": charmap.ISO8859_2, "macintosh": charmap.Macintosh,
		"windows-874": charmap.Windows874, "IBM00858": charmap.CodePage858, "IBM1047": charmap.CodePage1047, "IBM01140": charmap.CodePage1140,
		"cp437 IBM437": charmap.CodePage437, "koi8r KOI8-R": charmap.KOI8R,
		"latin1 iso-8859-1 iso8859-1":             charmap.ISO8859_1, // Browsers read these as Windows-1252.
		"utf-16 shift_jis iso-2022-kr utf-7 none": nil,
	} {
		for name := range strings.FieldsSeq(names) {
			if got, err := encodingNamed(name); got != want || (err == nil) != (want != nil) {
				t.Errorf("%s: got %v, %v; want %v", name, got, err, want)
			}
		}
	}
}

func TestAByteOrderMarkChoosesTheEncodingAndIsDropped(t *testing.T) {
	for _, e := range []encoding.Encoding{
		unicode.UTF8, utf16LE, utf16BE, utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM), utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM),
	} {
		for _, text := range []string{"", "é", "a,𝄞\n"} {
			file := encoded(e, byteOrderMark+text)
			found := announcedEncoding([]byte(file))
			if found == nil {
				t.Fatalf("%v: the mark of %q was not seen", e, file)
			}
			if got, err := io.ReadAll(decode(strings.NewReader(file), found)); string(got) != text || err != nil {
				t.Errorf("%v: got %q, %v; want %q", e, got, err, text)
			}
		}
	}
	for _, head := range []string{"", "a", "ab", "abc", "\xff", "é,b\n"} {
		if found := announcedEncoding([]byte(head)); found != nil {
			t.Errorf("%q was taken for %v", head, found)
		}
	}
}
