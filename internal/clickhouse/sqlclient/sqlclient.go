// Package sqlclient runs statements over ClickHouse's HTTP interface, streaming data both ways.
package sqlclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/tidehouse/tidehouse/internal/net/certs"
)

// PasswordEnv names the environment variable that holds a password: for a server that of the user default, for a client its own.
const PasswordEnv = "TIDEHOUSE_PASSWORD"

const (
	maxErrorBytes = 1 << 20
	dialTimeout   = 5 * time.Second
)

var (
	// ErrUnreachable means that no connection could be made, so nothing was sent.
	ErrUnreachable = errors.New("no cluster answers")
	errHandshake   = errors.New("cannot connect with TLS")
)

// Client names a server and how to talk to it. Only Addr is required.
type Client struct {
	Addr           string // host:port
	TLS            *certs.Source
	User, Password string
	Database       string
	Format         string // for results whose statement names none
	Params         url.Values
}

// With returns the client with one more URL parameter.
func (c Client) With(name, value string) Client {
	params := url.Values{}
	maps.Copy(params, c.Params)
	params.Set(name, value)
	c.Params = params
	return c
}

// Error is a server's refusal, before any result.
type Error struct {
	Code int // ClickHouse's, or 0
	Text string
}

func (e *Error) Error() string { return e.Text }

// HasCode reports whether err is a refusal with that code.
func HasCode(err error, code int) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Code == code
}

// Summary counts a statement's work up to the start of its result, and so all of it with wait_end_of_query.
type Summary struct {
	ReadRows    uint64 `json:"read_rows,string"`
	ReadBytes   uint64 `json:"read_bytes,string"`
	WrittenRows uint64 `json:"written_rows,string"`
	ResultRows  uint64 `json:"result_rows,string"`
	// Version is the catalog's that the statement read, or 0.
	Version uint64 `json:"-"`
}

// Run copies the statement's result to out. data, which may be nil, holds the rows of an INSERT.
// After an error, out may have received part of a result.
func (c Client) Run(ctx context.Context, statement string, data io.Reader, out io.Writer) error {
	_, err := c.Do(ctx, statement, data, out)
	return err
}

// Do is Run with the server's summary.
func (c Client) Do(ctx context.Context, statement string, data io.Reader, out io.Writer) (s Summary, err error) {
	req, err := c.request(ctx, statement, data)
	if err != nil {
		return s, err
	}
	// Each statement has its own connection, so a long pause at a prompt cannot leave a dead one.
	resp, err := (&http.Transport{DialContext: c.dial, DisableKeepAlives: true, DisableCompression: true}).RoundTrip(req)
	if errors.Is(err, ErrUnreachable) || errors.Is(err, errHandshake) {
		return s, err
	}
	if err != nil {
		return s, fmt.Errorf("no answer from %s, so the outcome is unknown: %w", c.Addr, err)
	}
	defer resp.Body.Close()
	if code := resp.Header.Get("X-ClickHouse-Exception-Code"); resp.StatusCode != http.StatusOK || code != "" {
		text, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBytes))
		e := &Error{Text: cmp.Or(strings.TrimSpace(string(text)), c.Addr+" answered "+resp.Status)}
		e.Code, _ = strconv.Atoi(code)
		return s, e
	}
	_ = json.Unmarshal([]byte(resp.Header.Get("X-ClickHouse-Summary")), &s) // A proxy may have dropped it.
	s.Version, _ = strconv.ParseUint(resp.Header.Get("X-Tidehouse-Version"), 10, 64)
	return s, copyResult(out, resp.Body, resp.Header.Get("X-ClickHouse-Exception-Tag"))
}

// Value runs a query and returns its result as unescaped text, without the last newline.
func (c Client) Value(ctx context.Context, query string) (string, error) {
	var text strings.Builder
	c.Format = "TabSeparatedRaw"
	err := c.Run(ctx, query, nil, &text)
	return strings.TrimSuffix(text.String(), "\n"), err
}

func (c Client) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, fmt.Errorf("%w at %s (%w)", ErrUnreachable, c.Addr, cmp.Or(errors.Unwrap(err), err))
	}
	if conn, err = c.TLS.Secure(ctx, conn, addr); err != nil {
		return nil, fmt.Errorf("%w to %s: %w", errHandshake, c.Addr, err)
	}
	return newWriteFirstConn(conn), nil
}

func (c Client) request(ctx context.Context, statement string, data io.Reader) (*http.Request, error) {
	params := url.Values{}
	maps.Copy(params, c.Params)
	if c.Database != "" {
		params.Set("database", c.Database)
	}
	if c.Format != "" {
		params.Set("default_format", c.Format)
	}
	body := io.Reader(strings.NewReader(statement))
	if data != nil {
		params.Set("query", statement)
		body = io.NopCloser(data)
	}
	target := url.URL{Scheme: "http", Host: c.Addr, Path: "/", RawQuery: params.Encode()} // dial adds any TLS.
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), body)
	if err != nil {
		return nil, fmt.Errorf("%q is not a host:port", c.Addr)
	}
	if c.User != "" || c.Password != "" {
		req.SetBasicAuth(cmp.Or(c.User, "default"), c.Password)
	}
	return req, nil
}
