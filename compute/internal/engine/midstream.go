package engine

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// maxExceptionBytes bounds what is read of an exception that follows part of a result.
const maxExceptionBytes = 1 << 20

// result is an uncompressed body of the engine's. If an exception ends it, that becomes the error of Read
// rather than data, so that it is unmasked like any other.
type result struct {
	r io.Reader
	// mark opens the exception. It has a random tag, so no data holds it.
	mark []byte
	held []byte // may be the start of the mark
	err  error
}

// Result returns a response's body, in which a late exception is an error. One that the engine has compressed just breaks off.
func Result(resp *http.Response) io.Reader {
	if resp.Header.Get("Content-Encoding") != "" {
		return resp.Body
	}
	// The buffer gives each read room. Its WriteTo, which may bypass it, is hidden.
	return struct{ io.Reader }{bufio.NewReader(newResult(resp.Body, resp.Header.Get("X-ClickHouse-Exception-Tag")))}
}

func newResult(body io.Reader, tag string) *result {
	return &result{r: body, mark: []byte("__exception__\r\n" + tag + "\r\n")}
}

// Read needs room for more than the mark.
func (r *result) Read(p []byte) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	held := copy(p, r.held)
	n, err := r.r.Read(p[held:])
	data := p[:held+n]
	if before, after, found := bytes.Cut(data, r.mark); found {
		rest, _ := io.ReadAll(io.LimitReader(r.r, maxExceptionBytes)) // The engine breaks the stream off.
		text, _, _ := strings.Cut(string(after)+string(rest), "\r\n__exception__")
		r.err = cherr.Parse(strings.TrimSpace(text[:max(0, strings.LastIndexByte(text, '\n'))]))
		return len(bytes.TrimSuffix(before, []byte("\r\n"))), r.err
	}
	keep := min(len(data), len(r.mark)-1)
	for keep > 0 && (err != nil || !bytes.HasSuffix(data, r.mark[:keep])) {
		keep--
	}
	r.held, r.err = append(r.held[:0], data[len(data)-keep:]...), err
	return len(data) - keep, err
}
