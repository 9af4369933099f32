package objstore

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Traffic counts requests as they go over the wire, so each retry is one more.
type Traffic struct {
	Reads, Writes, Deletes, Errors uint64
	ReadBytes, WrittenBytes        uint64
}

// The kinds of request.
const (
	reading = iota
	writing
	deleting
)

var (
	operations   = [...]string{reading: "read", writing: "write", deleting: "delete"}
	requestsDesc = prometheus.NewDesc("tidehouse_s3_requests_total", "Requests to S3, retries included. A listing is a read.",
		[]string{"operation"}, nil)
	errorsDesc = prometheus.NewDesc("tidehouse_s3_errors_total", "Requests to S3 that were refused, failed or broke off.",
		[]string{"operation"}, nil)
	bytesDesc = prometheus.NewDesc("tidehouse_s3_bytes_total", "Bytes that reads brought from S3, and that writes took there.",
		[]string{"operation"}, nil)
)

// Meter counts a store's requests. It is a prometheus.Collector.
type Meter struct {
	next    http.RoundTripper
	tallies [len(operations)]tally
	latency *prometheus.HistogramVec
}

type tally struct{ requests, errors, bytes atomic.Uint64 }

func newMeter(next http.RoundTripper) *Meter {
	return &Meter{next: next, latency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "tidehouse_s3_request_duration_seconds", Help: "Time until S3 begins to answer.",
		Buckets: prometheus.ExponentialBuckets(0.005, 2, 12),
	}, []string{"operation"})}
}

func operationOf(r *http.Request) int {
	switch {
	case r.Method == http.MethodGet, r.Method == http.MethodHead:
		return reading
	case r.Method == http.MethodDelete, r.Method == http.MethodPost && r.URL.Query().Has("delete"):
		return deleting
	}
	return writing
}

// RoundTrip counts a request. The replies "no such key" and "key exists" are not counted as errors.
func (m *Meter) RoundTrip(r *http.Request) (*http.Response, error) {
	op, began := operationOf(r), time.Now()
	t := &m.tallies[op]
	t.requests.Add(1)
	resp, err := m.next.RoundTrip(r)
	if err != nil {
		t.fail(r.Context())
		return nil, err
	}
	m.latency.WithLabelValues(operations[op]).Observe(time.Since(began).Seconds())
	switch code := resp.StatusCode; {
	case code == http.StatusNotFound, code == http.StatusPreconditionFailed:
	case code >= http.StatusBadRequest:
		t.errors.Add(1)
	case op == reading:
		resp.Body = &meteredBody{ReadCloser: resp.Body, ctx: r.Context(), tally: t}
	case op == writing:
		t.bytes.Add(uint64(max(0, r.ContentLength)))
	}
	return resp, nil
}

// fail counts an error, unless the caller has given the request up for reasons of its own.
func (t *tally) fail(ctx context.Context) {
	if cause := context.Cause(ctx); cause == nil || errors.Is(cause, errStalled) || errors.Is(cause, context.DeadlineExceeded) {
		t.errors.Add(1)
	}
}

type meteredBody struct {
	io.ReadCloser
	ctx    context.Context
	tally  *tally
	failed bool
}

func (b *meteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.tally.bytes.Add(uint64(n))
	if err != nil && !errors.Is(err, io.EOF) && !b.failed {
		b.failed = true
		b.tally.fail(b.ctx)
	}
	return n, err
}

// Traffic returns the counts so far.
func (m *Meter) Traffic() Traffic {
	reads, writes, deletes := &m.tallies[reading], &m.tallies[writing], &m.tallies[deleting]
	return Traffic{
		Reads: reads.requests.Load(), Writes: writes.requests.Load(), Deletes: deletes.requests.Load(),
		Errors:    reads.errors.Load() + writes.errors.Load() + deletes.errors.Load(),
		ReadBytes: reads.bytes.Load(), WrittenBytes: writes.bytes.Load(),
	}
}

// Describe is for Prometheus.
func (m *Meter) Describe(ch chan<- *prometheus.Desc) { prometheus.DescribeByCollect(m, ch) }

// Collect is for Prometheus.
func (m *Meter) Collect(ch chan<- prometheus.Metric) {
	for op, name := range operations {
		t := &m.tallies[op]
		ch <- prometheus.MustNewConstMetric(requestsDesc, prometheus.CounterValue, float64(t.requests.Load()), name)
		ch <- prometheus.MustNewConstMetric(errorsDesc, prometheus.CounterValue, float64(t.errors.Load()), name)
		if op != deleting {
			ch <- prometheus.MustNewConstMetric(bytesDesc, prometheus.CounterValue, float64(t.bytes.Load()), name)
		}
		m.latency.WithLabelValues(name) // So that it is there before the first request.
	}
	m.latency.Collect(ch)
}
