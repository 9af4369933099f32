package exec

import (
	"errors"
	"fmt"
	"reflect"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

func TestNextAttempt(t *testing.T) {
	spread := func(err error) error { return &attemptError{err: err} }
	scrubbed := func(err error) error { return &attemptError{err: err, scrubbed: true} }
	nodeB, network := &peerError{node: "b", err: errors.New("gone")}, cherr.New(cherr.NetworkError, "connection reset")
	other, full := cherr.New(cherr.BadArguments, "something"), cherr.New(cherr.MemoryLimitExceeded, "full")
	exchanging := func(code cherr.Code) error {
		return &attemptError{err: cherr.New(code, "sending"), inExchange: true, inMemory: true}
	}
	for _, c := range []struct {
		name string
		last scope.Attempt
		err  error
		want *scope.Attempt // nil to stop
	}{
		{"success", scope.Attempt{}, nil, nil},
		{"on one node", scope.Attempt{}, network, nil},
		{"a peer fails", scope.Attempt{}, spread(nodeB), &scope.Attempt{Avoid: []string{"b"}, Repeat: true}},
		{"a second peer fails", scope.Attempt{Avoid: []string{"c"}, Repeat: true}, spread(nodeB),
			&scope.Attempt{Avoid: []string{"c", "b"}, Repeat: true}},
		{"wrapped by the caller", scope.Attempt{}, fmt.Errorf("read: %w", spread(nodeB)),
			&scope.Attempt{Avoid: []string{"b"}, Repeat: true}},
		{"a connection is lost", scope.Attempt{}, spread(network), &scope.Attempt{Repeat: true}},
		{"a connection is lost again", scope.Attempt{Repeat: true}, spread(network), &scope.Attempt{OneNode: true, Repeat: true}},
		{"an unknown failure", scope.Attempt{}, spread(other), &scope.Attempt{OneNode: true, Repeat: true}},
		{"damage", scope.Attempt{}, scrubbed(other), &scope.Attempt{Scrubbed: true, Repeat: true}},
		{"damage again", scope.Attempt{Scrubbed: true, Repeat: true}, spread(other),
			&scope.Attempt{Scrubbed: true, OneNode: true, Repeat: true}},
		{"rows are out", scope.Attempt{}, spread(Delivered{nodeB}), nil},
		{"rows are out before damage", scope.Attempt{}, scrubbed(Delivered{other}), nil},
		{"the local engine is gone", scope.Attempt{}, spread(engine.ErrUnreachable), nil},
		{"the version is gone", scope.Attempt{}, spread(meta.ErrGone), nil},
		{"a timeout", scope.Attempt{}, spread(cherr.New(cherr.TimeoutExceeded, "late")), nil},
		{"no memory", scope.Attempt{}, spread(cherr.New(cherr.MemoryLimitExceeded, "full")), nil},
		{"no memory beside exchanged rows", scope.Attempt{}, &attemptError{err: full, inMemory: true},
			&scope.Attempt{Spill: true, Repeat: true}},
		{"no memory to exchange on disk", scope.Attempt{Spill: true, Repeat: true}, &attemptError{err: full, inExchange: true},
			&scope.Attempt{Spill: true, OneNode: true, Repeat: true}},
		{"a receiver stops an exchange", scope.Attempt{}, exchanging(cherr.QueryWasCancelled), &scope.Attempt{Repeat: true}},
		{"an exchange cannot be read", scope.Attempt{}, exchanging(cherr.SyntaxError), &scope.Attempt{OneNode: true, Repeat: true}},
		{"an exchange takes too long", scope.Attempt{}, exchanging(cherr.TimeoutExceeded), nil},
		{"killed", scope.Attempt{}, spread(cherr.New(cherr.QueryWasCancelled, "killed")), nil},
		{"the user's typo", scope.Attempt{}, spread(cherr.New(cherr.SyntaxError, "at 1")), nil},
		{"a peer cannot read the reprint", scope.Attempt{}, spread(cherr.New(cherr.SyntaxError, "Received from b")),
			&scope.Attempt{OneNode: true, Repeat: true}},
	} {
		next, again := NextAttempt(c.last, c.err)
		if again != (c.want != nil) || again && !reflect.DeepEqual(next, *c.want) {
			t.Errorf("%s: got %+v and %t, want %+v", c.name, next, again, c.want)
		}
	}
}
