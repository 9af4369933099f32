package exec

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// NextAttempt decides, from the error with which Runner.Try ended under a, whether to run the statement again, and how. It never says
// so for a statement that is not Repeatable, or of which a part is Delivered. Each further attempt gives up something that the last
// one had, so there are at most five more than there are nodes.
func NextAttempt(a scope.Attempt, err error) (next scope.Attempt, again bool) {
	var failed *attemptError
	if !errors.As(err, &failed) || errors.As(err, &Delivered{}) {
		return a, false
	}
	next = a
	next.Repeat = true
	var peer *peerError
	switch {
	case failed.scrubbed:
		next.Scrubbed = true
	case failed.inMemory && cherr.Has(err, cherr.MemoryLimitExceeded):
		next.Spill = true
	case failsOnOneNodeToo(err) && (!failed.inExchange || !comesOfExchanging(err)):
		return a, false
	case errors.As(err, &peer):
		next.Avoid = append(slices.Clip(a.Avoid), peer.node)
	case !a.Repeat && (lostConnection(err) || failed.inExchange && lostTables(err)): // The next attempt's pins will tell which node it was.
	default:
		next.OneNode = true
	}
	return next, true
}

// attemptError is the failure of a Repeatable statement that another attempt might avoid. Either the statement was spread over
// several nodes, or it met a damaged block and the caches have been scrubbed since.
type attemptError struct {
	err      error
	scrubbed bool
	// inExchange says that it failed before its exchanges had ended, and inMemory that some of those were not on disk.
	inExchange, inMemory bool
}

func (e *attemptError) Error() string { return e.err.Error() }
func (e *attemptError) Unwrap() error { return e.err }

// Delivered marks an error after which a statement must not be run again, since the client has part of its result.
type Delivered struct{ Err error }

func (d Delivered) Error() string { return d.Err.Error() }
func (d Delivered) Unwrap() error { return d.Err }

// peerError blames a node, so that the statement can be run again without it.
type peerError struct {
	node string
	err  error
}

func (e *peerError) Error() string {
	return fmt.Sprintf("node %s failed: %s", e.node, status.Convert(e.err).Message())
}

// failsOnOneNodeToo reports whether an error has nothing to do with where the statement ran.
func failsOnOneNodeToo(err error) bool {
	return errors.Is(err, engine.ErrUnreachable) || errors.Is(err, meta.ErrGone) || isUsersMistake(err) ||
		cherr.Has(err, cherr.TimeoutExceeded, cherr.MemoryLimitExceeded, cherr.QueryWasCancelled, cherr.DuplicateQueryID)
}

// isUsersMistake reports whether the engine cannot read the user's text. Another node's complaint is about the engine's reprint of it.
func isUsersMistake(err error) bool {
	return cherr.Has(err, cherr.SyntaxError, cherr.UnknownFunction, cherr.UnknownFormat, cherr.UnknownSetting) &&
		!strings.Contains(cherr.From(err).Text, "Received from ")
}

// lostConnection reports whether this node's engine lost touch with another's.
func lostConnection(err error) bool {
	const attemptToReadAfterEOF, socketTimeout, allConnectionTriesFailed = 32, 209, 279
	return cherr.Has(err, cherr.NetworkError, attemptToReadAfterEOF, socketTimeout, allConnectionTriesFailed)
}

// comesOfExchanging reports whether an error in an exchange may be due to the exchange, and not to the user's query or its limits.
func comesOfExchanging(err error) bool {
	return isUsersMistake(err) || lostTables(err) || cherr.Has(err, cherr.MemoryLimitExceeded)
}

// lostTables reports whether an exchange may have met a node that had given up on the query, and so was dropping its tables.
func lostTables(err error) bool {
	return cherr.Has(err, cherr.QueryWasCancelled, cherr.UnknownTable, cherr.UnknownDatabase)
}
