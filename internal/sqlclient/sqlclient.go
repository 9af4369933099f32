// Package sqlclient runs statements over ClickHouse's HTTP interface, streaming data both ways.
package sqlclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// PasswordEnv names the environment variable that holds the password of the user default.
const PasswordEnv = "TIDEHOUSE_PASSWORD"

const maxErrorBytes = 1 << 20

// ErrUnreachable means that no connection could be made, so nothing was sent.
var ErrUnreachable = errors.New("no cluster answers")

// Each statement has its own connection, so a long pause at a prompt cannot leave a dead one.
var transport = &http.Transport{
	DialContext:        (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
	DisableKeepAlives:  true,
	DisableCompression: true,
}

// Client names a server and how to talk to it. Only Addr is required.
type Client struct {
	Addr     string // host:port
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
	resp, err := transport.RoundTrip(req)
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return fmt.Errorf("%w at %s (%w)", ErrUnreachable, c.Addr, op.Err)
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
	target := url.URL{Scheme: "http", Host: c.Addr, Path: "/", RawQuery: params.Encode()}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), body)
	if err != nil {
		return nil, fmt.Errorf("%q is not a host:port", c.Addr)
	}
	if c.Password != "" {
		req.SetBasicAuth("default", c.Password)
	}
	return req, nil
}
