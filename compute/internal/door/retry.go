package door

import (
	"errors"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
)

const (
	// maxTries bounds the attempts in a row that make no progress.
	maxTries = 50
	// maxBackends bounds the engines on which one read is tried.
	maxBackends = 3
)

// interruption is why an attempt stopped short without having failed. It has read and changed nothing of what was asked.
type interruption int

const (
	notInterrupted interruption = iota
	// waitedInQueue: the version that it had is old now, and so are the grants.
	waitedInQueue
	// waitedForMutations: the ones that were in its way have ended.
	waitedForMutations
	// sessionChanged: the door has given its session something that it needs.
	sessionChanged
)

// ending is how an attempt ended.
type ending struct {
	err         error
	interrupted interruption
	// reads says that the statement changes nothing.
	reads bool
	// answering says that all that was left to do was to run a query and send its rows.
	answering bool
	// consumed says that the request came with data that cannot be read again.
	consumed bool
	// replyBegun says that the client has a header which names the attempt's version, though no row.
	replyBegun bool
	// mayGoStale says that it is a read that has lost metad, and can do without.
	mayGoStale bool
	// elsewhere is set if the statement's query may succeed on other nodes, and says how.
	elsewhere *scope.Attempt
	// backendLost reports whether the engine or its disk was lost. That takes time to find out, so it is asked last.
	backendLost func() bool
}

// retry is what follows an attempt.
type retry int

const (
	noRetry retry = iota
	// atSameVersion runs the attempt's query again, on other nodes.
	atSameVersion
	// atCurrentVersion begins anew.
	atCurrentVersion
	// onNewBackend begins anew, once the engine runs again.
	onNewBackend
)

// retries is what the attempts at one statement have used up and learned. The zero value is for the first.
type retries struct {
	tries, lostBackends int
	spread              scope.Attempt
}

// after decides what follows an attempt. Whatever it repeats has sent no row and committed nothing.
func (r retries) after(e ending) (retries, retry) {
	r.tries++
	switch {
	case e.err == nil && e.interrupted == notInterrupted:
		return r, noRetry
	case e.err == nil:
		// Each of these ends by a limit of its own, and none can happen twice unless others make progress.
		r.tries = 0
		return r, atCurrentVersion
	}
	repeatable := !e.consumed && !errors.As(e.err, &exec.Delivered{}) && r.tries < maxTries
	if repeatable && e.elsewhere != nil {
		r.spread = *e.elsewhere
		if e.answering {
			return r, atSameVersion
		}
		return r, atCurrentVersion
	}
	repeatable = repeatable && !e.replyBegun
	if repeatable && (isConflict(e.err) || e.mayGoStale) {
		return r, atCurrentVersion
	}
	if e.backendLost() && repeatable && e.reads && r.lostBackends+1 < maxBackends {
		r.lostBackends++
		return r, onNewBackend
	}
	return r, noRetry
}

// isConflict reports whether a statement failed because the catalog has moved on from the version that it had.
func isConflict(err error) bool {
	return errors.Is(err, scope.ErrRace) || meta.Outdated(err) || errors.Is(err, meta.ErrGone)
}
