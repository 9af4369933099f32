package sqlclient

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
)

// copyResult copies a result to out. A query that fails after its headers were sent ends the body with
//
//	\r\n__exception__\r\n<tag>\r\n<message>\n<length> <tag>\r\n__exception__\r\n
//
// where the random tag, announced in a header, tells it from data. That becomes the error and is kept out of out.
func copyResult(out io.Writer, body io.Reader, tag string) error {
	marker := []byte("\r\n__exception__\r\n" + tag + "\r\n")
	buf := make([]byte, 64<<10+len(marker))
	for held := 0; ; {
		n, readErr := body.Read(buf[held:])
		data, after, failed := bytes.Cut(buf[:held+n], marker)
		held = 0
		if !failed && readErr == nil {
			held = overlap(data, marker)
		}
		if _, err := out.Write(data[:len(data)-held]); err != nil {
			return err
		}
		switch {
		case failed:
			return readException(io.MultiReader(bytes.NewReader(after), body))
		case errors.Is(readErr, io.EOF):
			return nil
		case readErr != nil:
			return fmt.Errorf("the result broke off and is incomplete: %w", readErr)
		}
		copy(buf, data[len(data)-held:])
	}
}

// overlap is the length of the longest end of data that could begin marker.
func overlap(data, marker []byte) int {
	n := min(len(data), len(marker)-1)
	for !bytes.HasSuffix(data, marker[:n]) {
		n--
	}
	return n
}

var exceptionEnd = regexp.MustCompile(`\d+ \S*\r\n__exception__\r\n$`)

func readException(r io.Reader) error {
	text, _ := io.ReadAll(io.LimitReader(r, maxErrorBytes)) // The server breaks the connection on purpose.
	return fmt.Errorf("the result is incomplete: %s", strings.TrimSpace(string(exceptionEnd.ReplaceAll(text, nil))))
}
