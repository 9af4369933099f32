package testcluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// S3Request is one request that reached a Proxy.
type S3Request struct {
	Method string
	// Key is the object's name as in package layout, and empty for a request to the bucket.
	Key          string
	Query, Range string
	// Sent is the length of the request's body. Fetched is that of the server's answer, once that has begun.
	Sent, Fetched int64
	// Status is the server's, and 0 if it has given none.
	Status int
}

// IsWrite reports whether the request stores bytes or completes an object.
func (r S3Request) IsWrite() bool { return r.Method == http.MethodPut || r.Method == http.MethodPost }

// IsDelete reports whether the request deletes one object or several.
func (r S3Request) IsDelete() bool {
	return r.Method == http.MethodDelete || r.Method == http.MethodPost && strings.HasPrefix(r.Query, "delete")
}

// Reads matches GETs of objects whose names begin with folder.
func Reads(folder string) func(S3Request) bool {
	return func(r S3Request) bool { return r.Method == http.MethodGet && strings.HasPrefix(r.Key, folder) }
}

// Writes matches writes of objects whose names begin with folder.
func Writes(folder string) func(S3Request) bool {
	return func(r S3Request) bool { return r.IsWrite() && strings.HasPrefix(r.Key, folder) }
}

// Fault is a way in which S3 fails.
type Fault int

const (
	// Stall holds a request until the fault is lifted, and then passes it on.
	Stall Fault = iota + 1
	// Refuse answers 503, which clients retry.
	Refuse
	// Deny answers 403, which clients do not retry.
	Deny
	// LoseReply passes a request on, and breaks the connection instead of answering.
	LoseReply
	// Abandon is LoseReply, and sees the request through even if its client has gone.
	Abandon
	// Truncate breaks the connection half way through the answer's body.
	Truncate
	// Flip changes a byte of the answer's body.
	Flip
)

type rule struct {
	fault  Fault
	match  func(S3Request) bool
	lifted chan struct{}
}

// Proxy stands between a cluster and its S3 server. It records every request, and can make chosen ones fail.
type Proxy struct {
	// Storage is the same prefix, reached through the proxy.
	Storage Storage

	target    string
	server    *http.Server
	transport *http.Transport
	delay     atomic.Int64

	mu       sync.Mutex
	requests []*S3Request
	rules    []*rule
}

// NewProxy starts a proxy in front of s.
func NewProxy(s Storage) (*Proxy, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{Storage: s, target: s.Addr, transport: &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 128}}
	p.Storage.Addr = l.Addr().String()
	p.server = &http.Server{Handler: http.HandlerFunc(p.serve)}
	go func() { _ = p.server.Serve(l) }()
	return p, nil
}

// Close stops the proxy and breaks its connections.
func (p *Proxy) Close() error {
	defer p.transport.CloseIdleConnections()
	return p.server.Close()
}

// Requests returns those that match, of all that have arrived since the last Reset. A nil match takes all.
func (p *Proxy) Requests(match func(S3Request) bool) (found []S3Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.requests {
		if match == nil || match(*r) {
			found = append(found, *r)
		}
	}
	return found
}

// Delay holds every later request back for so long.
func (p *Proxy) Delay(d time.Duration) { p.delay.Store(int64(d)) }

// Reset forgets the requests so far.
func (p *Proxy) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests = nil
}

// Inject applies a fault to each request that matches, until lift is called. Calls of match never overlap, so
// it may count.
func (p *Proxy) Inject(fault Fault, match func(S3Request) bool) (lift func()) {
	added := &rule{fault, match, make(chan struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = append(p.rules, added)
	return sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.rules = slices.DeleteFunc(p.rules, func(r *rule) bool { return r == added })
		close(added.lifted)
	})
}

// admit records a request and returns the first rule that it matches, or else one without a fault.
func (p *Proxy) admit(r *http.Request) (*S3Request, *rule) {
	seen := &S3Request{Method: r.Method, Query: r.URL.RawQuery, Range: r.Header.Get("Range"), Sent: r.ContentLength}
	if key, ok := strings.CutPrefix(r.URL.Path, "/"+p.Storage.Bucket+"/"+p.Storage.Key("")); ok {
		seen.Key = key
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests = append(p.requests, seen)
	for _, rule := range p.rules {
		if rule.match(*seen) {
			return seen, rule
		}
	}
	return seen, &rule{}
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	seen, rule := p.admit(r)
	// The server notices that a client has gone only once the body has been read.
	body := bytes.NewBuffer(make([]byte, 0, max(r.ContentLength, 0)+bytes.MinRead))
	if _, err := body.ReadFrom(r.Body); err != nil {
		panic(http.ErrAbortHandler)
	}
	time.Sleep(time.Duration(p.delay.Load()))
	switch rule.fault {
	case Refuse:
		s3Error(w, http.StatusServiceUnavailable, "ServiceUnavailable")
		return
	case Deny:
		s3Error(w, http.StatusForbidden, "AccessDenied")
		return
	case Stall:
		select {
		case <-rule.lifted:
		case <-r.Context().Done():
			return
		}
	}
	ctx := r.Context()
	if rule.fault == Abandon {
		ctx = context.WithoutCancel(ctx)
	}
	out := r.Clone(ctx) // It keeps its Host, which is signed.
	out.RequestURI, out.URL.Scheme, out.URL.Host = "", "http", p.target
	if body.Len() > 0 {
		out.Body = io.NopCloser(bytes.NewReader(body.Bytes()))
	}
	resp, err := p.transport.RoundTrip(out)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer resp.Body.Close()
	p.mu.Lock()
	seen.Status, seen.Fetched = resp.StatusCode, max(resp.ContentLength, 0)
	p.mu.Unlock()
	if rule.fault == LoseReply || rule.fault == Abandon {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), resp.Header)
	w.WriteHeader(resp.StatusCode)
	if err := copyBody(w, resp, rule.fault); err != nil {
		panic(http.ErrAbortHandler)
	}
}

func copyBody(w http.ResponseWriter, resp *http.Response, fault Fault) error {
	if resp.StatusCode < 300 && resp.ContentLength > 0 && (fault == Truncate || fault == Flip) {
		half := make([]byte, (resp.ContentLength+1)/2)
		if _, err := io.ReadFull(resp.Body, half); err != nil {
			return err
		}
		if fault == Truncate {
			_, _ = w.Write(half[:len(half)-1])
			return errors.Join(io.ErrUnexpectedEOF, http.NewResponseController(w).Flush())
		}
		half[len(half)-1] ^= 1
		_, _ = w.Write(half)
	}
	_, err := io.Copy(w, resp.Body)
	return err
}

func s3Error(w http.ResponseWriter, status int, code string) {
	w.Header().Set("Content-Type", "application/xml")
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>Injected fault.</Message></Error>", code)
}
