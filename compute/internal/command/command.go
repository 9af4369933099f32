// Package command is what the handlers of statements share. Each kind of statement has one, in a package below this folder.
package command

import (
	"context"
	"io"
	"net/http"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Headers that say how a statement was run.
const (
	VersionHeader = "X-Tidehouse-Version"
	NodesHeader   = "X-Tidehouse-Nodes"
	StaleHeader   = "X-Tidehouse-Stale"
	// DuplicateHeader is set if rows were left out because their insert repeats an earlier one.
	DuplicateHeader = "X-Tidehouse-Duplicate"
)

// Handler runs one kind of statement. It ends in one commit, or in no change.
type Handler func(context.Context, Request) (Result, error)

// Request is a statement that the door has admitted, with what came with it.
type Request struct {
	scope.Scope
	Payload
	// Transaction is the session's open one, or nil.
	Transaction Transaction
	// FirstVersion is the current version when the statement first began, before any wait for mutations.
	FirstVersion uint64
	// Origin is the request as it came, for a handler that has other nodes do a share of it.
	Origin scope.Origin
	// Pass has the statement's slot on the node. A handler may give it up while it only waits for the work of others.
	Pass *admission.Pass
	// Output takes the rows of a result, unless there is a Wire.
	Output *Output
	// Stale says that metad is away, and that Source is the last version which the node knows whole.
	Stale bool
	// ReadOnly is the error for a change, if the request may make none. The door has already refused the kinds of statement that always
	// change something.
	ReadOnly error
}

// Payload is what a client sends beside a statement's text.
type Payload struct {
	// Data is an INSERT's data, or nil. It can be read once.
	Data io.Reader
	// Wire, if set, runs reads, and inserts without Data, in place of the engine's HTTP interface.
	Wire engine.Wire
	// External is a multipart form of external tables, or nil. Header then has its Content-Type.
	External *admission.Buffer
	// Header goes to the engine.
	Header http.Header
}

// Consumed reports whether the request comes with data that can be read only once, so that it cannot be run again.
func (p Payload) Consumed() bool { return p.Data != nil || p.Wire != nil && p.Wire.Fed() }

// Transaction takes a statement's steps in place of a commit.
type Transaction interface {
	// Stage hands over the steps, and the packs of the ticket, which may be nil. A statement calls it once at most, as its last act.
	Stage(ctx context.Context, ticket *meta.Ticket, steps ...*storev1.Op) error
}

// ErrNotStageable refuses a change that a transaction cannot hold.
func ErrNotStageable() error {
	return cherr.Unsupported("Within a transaction, any change but INSERT into a table, TRUNCATE, DROP PARTITION, and REPLACE or ATTACH PARTITION FROM")
}

// Result says what the door does next. The zero value is a plain success. At most one field is set.
type Result struct {
	// Header goes with the reply to a statement without rows.
	Header http.Header
	// Answer is a query whose rows are the reply.
	Answer *resolve.Statement
	// Sent says that the handler has sent rows, through the request's Output or Wire.
	Sent bool
	// WaitFor has the door wait until the mutations that are pending in this version of a table have ended, and then run the
	// statement anew. The handler has changed nothing.
	WaitFor *meta.Table
}
