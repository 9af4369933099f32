package exec

import (
	"errors"
	"fmt"
	"reflect"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

func TestNextAttempt(t *testing.T) {
	spread := func(err error) error { return &attemptError{err: err} }
	scrubbed := func(err error) error { return &attemptError{err: err, scrubbed: true} }
	nodeB, network := &peerError{node: "b", err: errors.New("gone")}, cherr.New(cherr.NetworkError, "connection reset")
	other := cherr.New(cherr.BadArguments, "something")
	for _, c := range []struct {
		name string
		last Attempt
		err  error
		want *Attempt // nil to stop
	}{
		{"success", Attempt{}, nil, nil},
		{"on one node", Attempt{}, network, nil},
		{"a peer fails", Attempt{}, spread(nodeB), &Attempt{Avoid: []string{"b"}, Repeat: true}},
		{"a second peer fails", Attempt{Avoid: []string{"c"}, Repeat: true}, spread(nodeB),
			&Attempt{Avoid: []string{"c", "b"}, Repeat: true}},
		{"wrapped by the caller", Attempt{}, fmt.Errorf("read: %w", spread(nodeB)), &Attempt{Avoid: []string{"b"}, Repeat: true}},
		{"a connection is lost", Attempt{}, spread(network), &Attempt{Repeat: true}},
		{"a connection is lost again", Attempt{Repeat: true}, spread(network), &Attempt{OneNode: true, Repeat: true}},
		{"an unknown failure", Attempt{}, spread(other), &Attempt{OneNode: true, Repeat: true}},
		{"damage", Attempt{}, scrubbed(other), &Attempt{Scrubbed: true, Repeat: true}},
		{"damage again", Attempt{Scrubbed: true, Repeat: true}, spread(other), &Attempt{Scrubbed: true, OneNode: true, Repeat: true}},
		{"rows are out", Attempt{}, spread(Delivered{nodeB}), nil},
		{"rows are out before damage", Attempt{}, scrubbed(Delivered{other}), nil},
		{"the local engine is gone", Attempt{}, spread(engine.ErrUnreachable), nil},
		{"the version is gone", Attempt{}, spread(meta.ErrGone), nil},
		{"a timeout", Attempt{}, spread(cherr.New(cherr.TimeoutExceeded, "late")), nil},
		{"no memory", Attempt{}, spread(cherr.New(cherr.MemoryLimitExceeded, "full")), nil},
		{"killed", Attempt{}, spread(cherr.New(cherr.QueryWasCancelled, "killed")), nil},
		{"the user's typo", Attempt{}, spread(cherr.New(cherr.SyntaxError, "at 1")), nil},
		{"a peer cannot read the reprint", Attempt{}, spread(cherr.New(cherr.SyntaxError, "Received from b")),
			&Attempt{OneNode: true, Repeat: true}},
	} {
		next, again := c.last.Next(c.err)
		if again != (c.want != nil) || again && !reflect.DeepEqual(next, *c.want) {
			t.Errorf("%s: got %+v and %t, want %+v", c.name, next, again, c.want)
		}
	}
}
