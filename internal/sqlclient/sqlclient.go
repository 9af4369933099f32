// Package sqlclient runs statements over ClickHouse's HTTP interface, streaming data both ways.
package sqlclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tidehouse/tidehouse/internal/certs"
)

// PasswordEnv names the environment variable that holds the password of the user default.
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
	Addr     string // host:port
	TLS      *certs.Source
	Password string
	Database string
	Format   string // for results whose statement names none
}

// Run copies the statement's result to out. data, which may be nil, holds the rows of an INSERT.
// After an error, out may have received part of a result.
func (c Client) Run(ctx context.Context, statement string, data io.Reader, out io.Writer) error {
	req, err := c.request(ctx, statement, data)
	if err != nil {
		return err
	}
	// Each statement has its own connection, so a long pause at a prompt cannot leave a dead one.
	resp, err := (&http.Transport{DialContext: c.dial, DisableKeepAlives: true, DisableCompression: true}).RoundTrip(req)
	if errors.Is(err, ErrUnreachable) || errors.Is(err, errHandshake) {
		return err
	}
	if err != nil {
		return fmt.Errorf("no answer from %s, so the outcome is unknown: %w", c.Addr, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK || resp.Header.Get("X-ClickHouse-Exception-Code") != "" {
		text, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBytes))
		if message := strings.TrimSpace(string(text)); message != "" {
			return errors.New(message)
		}
		return fmt.Errorf("%s answered %s", c.Addr, resp.Status)
	}
	return copyResult(out, resp.Body, resp.Header.Get("X-ClickHouse-Exception-Tag"))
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
	return conn, nil
}

func (c Client) request(ctx context.Context, statement string, data io.Reader) (*http.Request, error) {
	params := url.Values{}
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
	if c.Password != "" {
		req.SetBasicAuth("default", c.Password)
	}
	return req, nil
}
