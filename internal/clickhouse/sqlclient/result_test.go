package sqlclient

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestExceptionIsToldFromDataHoweverTheBodyIsCut(t *testing.T) {
	const rows = "1\r\n__exception__\r\nimitation\r\n2\r\n"
	for _, c := range []struct {
		rest    string
		end     error
		wantErr string
	}{
		{"", io.EOF, "<nil>"},
		{"", io.ErrUnexpectedEOF, "the result broke off and is incomplete: unexpected EOF"},
		{"\r\n__exception__\r\ntag\r\nCode: 395. Boom\n16 tag\r\n__exception__\r\n", io.ErrUnexpectedEOF, "the result is incomplete: Code: 395. Boom"},
	} {
		for _, cut := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.DataErrReader} {
			var out strings.Builder
			err := copyResult(&out, cut(io.MultiReader(strings.NewReader(rows+c.rest), iotest.ErrReader(c.end))), "tag")
			if out.String() != rows || fmt.Sprint(err) != c.wantErr {
				t.Errorf("got %q, %v; want %q, %s", out.String(), err, rows, c.wantErr)
			}
		}
	}
}
