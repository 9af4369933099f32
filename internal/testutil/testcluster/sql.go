package testcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// The transport leaves compression to its callers, and drops idle connections before any server does.
func newTransport() *http.Transport {
	return &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: 2 * time.Second}
}

var client = &http.Client{Transport: newTransport()}

// Endpoint is one ClickHouse HTTP interface: a cluster's front address, a node or a plain engine.
type Endpoint struct {
	Addr     string // host:port
	User     string // default if empty
	Password string
	Database string // for requests that name none
	TLS      *TLS
}

// Request is one HTTP request. Without a Body, SQL is the body; with one, or with a Method other than POST,
// it is the URL's query parameter.
type Request struct {
	SQL    string
	Method string // POST if empty
	Params url.Values
	Header http.Header
	Body   io.Reader
}

// Reply is a whole response.
type Reply struct {
	Status int
	Header http.Header
	Body   string
	// Code is ClickHouse's error code, or 0.
	Code int
}

// Err is nil if the statement succeeded.
func (r Reply) Err() error {
	if r.Status == http.StatusOK && r.Code == 0 {
		return nil
	}
	return fmt.Errorf("HTTP %d: %s", r.Status, strings.TrimSpace(r.Body))
}

// Nodes is how many nodes took part in a query, or 0 if the reply does not say.
func (r Reply) Nodes() int {
	n, _ := strconv.Atoi(r.Header.Get("X-Tidehouse-Nodes"))
	return n
}

// Version is the version of the catalog that a query read, or 0 if the reply does not say.
func (r Reply) Version() uint64 {
	v, _ := strconv.ParseUint(r.Header.Get("X-Tidehouse-Version"), 10, 64)
	return v
}

// In returns the endpoint with another current database.
func (e Endpoint) In(database string) Endpoint {
	e.Database = database
	return e
}

// Open sends a request and returns the response as it begins. The caller closes its body.
func (e Endpoint) Open(ctx context.Context, r Request) (*http.Response, error) {
	params := url.Values{}
	if e.Database != "" {
		params.Set("database", e.Database)
	}
	maps.Copy(params, r.Params)
	if r.Method == "" {
		r.Method = http.MethodPost
	}
	if r.Body == nil && r.Method == http.MethodPost {
		r.Body = strings.NewReader(r.SQL)
	} else if r.SQL != "" {
		params.Set("query", r.SQL)
	}
	req, err := http.NewRequestWithContext(ctx, r.Method, "http://"+e.Addr+"/?"+params.Encode(), r.Body)
	if err != nil {
		return nil, err
	}
	if e.Password != "" {
		req.SetBasicAuth(cmp.Or(e.User, "default"), e.Password)
	}
	maps.Copy(req.Header, r.Header)
	return e.TLS.client().Do(req)
}

// Do sends a request and reads the response. Its error is the connection's: see Reply.Err for the statement's.
// A response that breaks off comes with both the error and what had arrived.
func (e Endpoint) Do(ctx context.Context, r Request) (Reply, error) {
	resp, err := e.Open(ctx, r)
	if err != nil {
		return Reply{}, err
	}
	defer resp.Body.Close()
	var body strings.Builder
	_, err = io.Copy(&body, resp.Body)
	code, _ := strconv.Atoi(resp.Header.Get("X-ClickHouse-Exception-Code"))
	return Reply{Status: resp.StatusCode, Header: resp.Header, Body: body.String(), Code: code}, err
}

// Query runs a statement and returns its result without the last newline. Any failure is an error.
func (e Endpoint) Query(ctx context.Context, sql string) (string, error) {
	reply, err := e.Do(ctx, Request{SQL: sql})
	if err == nil {
		err = reply.Err()
	} else if _, exception, found := strings.Cut(reply.Body, "\r\n__exception__\r\n"); found {
		err = fmt.Errorf("%w, after the exception %.1000q", err, exception)
	}
	if err != nil {
		return "", fmt.Errorf("%.200s: %w", sql, err)
	}
	return strings.TrimSuffix(reply.Body, "\n"), nil
}

// Ping is nil once the server is ready.
func (e Endpoint) Ping(ctx context.Context) error {
	return getOK(ctx, e.TLS.client(), "http://"+e.Addr+"/ping")
}

func getOK(ctx context.Context, client *http.Client, target string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return err
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return errors.New(target + " answers " + resp.Status)
	}
	return nil
}
