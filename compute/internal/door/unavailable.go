package door

import (
	"errors"
	"fmt"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// ErrUnavailable means that the node takes no statements. It has done nothing, so another node may be tried.
var ErrUnavailable = errors.New("the node is starting or stopping")

// ErrFailing is the ErrUnavailable of a node whose engine cannot run a trivial query.
var ErrFailing = fmt.Errorf("its engine fails: %w", ErrUnavailable)

// Unavailable returns an ErrUnavailable as a client of this node is told it.
func Unavailable(err error, node string) *cherr.Error {
	if errors.Is(err, ErrFailing) {
		return cherr.New(cherr.NetworkError, "Node %s cannot run queries now, and is recovering. Its log has the cause", node)
	}
	return cherr.New(cherr.NetworkError, "Node %s is starting or stopping", node)
}
