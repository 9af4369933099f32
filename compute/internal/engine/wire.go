package engine

import (
	"context"
	"encoding/json"
	"net/http"
)

// Wire runs statements in the engine for a client that speaks the native protocol, and passes on what the
// engine sends, except for the packet that ends a statement. An exception is returned as a *cherr.Error.
type Wire interface {
	// Fed reports whether the client sends external tables or an INSERT's blocks. They can be read only once.
	Fed() bool
	// Read runs a query. After an error it may be called again, unless Begun.
	Read(ctx context.Context, e *Engine, r Request) (Summary, error)
	// Begun reports whether the client has been sent any of a result.
	Begun() bool
	// Insert runs an INSERT, and succeeds only if the client's data came whole. Before it passes on more of
	// that, it calls pace, which waits while the insert must pause.
	Insert(ctx context.Context, e *Engine, r Request, pace func() error) (Summary, error)
	// Report tells the client of work that was done for its statement in another way.
	Report(Summary) error
}

// Summary is how much a statement did.
type Summary struct {
	ReadRows     uint64 `json:"read_rows,string"`
	ReadBytes    uint64 `json:"read_bytes,string"`
	WrittenRows  uint64 `json:"written_rows,string"`
	WrittenBytes uint64 `json:"written_bytes,string"`
	ResultRows   uint64 `json:"result_rows,string"`
	ResultBytes  uint64 `json:"result_bytes,string"`
	MemoryUsage  uint64 `json:"memory_usage,string"`
}

// SummaryOf reads the header of the engine's reply, which counts the work up to the start of the result.
func SummaryOf(header http.Header) (s Summary) {
	_ = json.Unmarshal([]byte(header.Get("X-ClickHouse-Summary")), &s)
	return s
}

// Header is the inverse of SummaryOf.
func (s Summary) Header() http.Header {
	text, _ := json.Marshal(s)
	header := http.Header{}
	header.Set("X-ClickHouse-Summary", string(text))
	return header
}

// Plus returns the sum of two statements' counts, and the memory of the larger.
func (s Summary) Plus(other Summary) Summary {
	return Summary{
		ReadRows: s.ReadRows + other.ReadRows, ReadBytes: s.ReadBytes + other.ReadBytes,
		WrittenRows: s.WrittenRows + other.WrittenRows, WrittenBytes: s.WrittenBytes + other.WrittenBytes,
		ResultRows: s.ResultRows + other.ResultRows, ResultBytes: s.ResultBytes + other.ResultBytes,
		MemoryUsage: max(s.MemoryUsage, other.MemoryUsage),
	}
}

// AddTo adds the counts to those in the header of the engine's reply, and keeps whatever else that says.
func (s Summary) AddTo(header http.Header) {
	if s == (Summary{}) {
		return
	}
	fields := map[string]string{}
	for _, h := range []http.Header{header, SummaryOf(header).Plus(s).Header()} {
		_ = json.Unmarshal([]byte(h.Get("X-ClickHouse-Summary")), &fields)
	}
	text, _ := json.Marshal(fields)
	header.Set("X-ClickHouse-Summary", string(text))
}

// Account returns the engine's user and password under which a request runs.
func (e *Engine) Account(r Request) (user, password string) {
	return r.user(), e.cfg.password(r.user())
}
