package door

import (
	"errors"
	"fmt"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
)

var errFailed = errors.New("failed")

func lost() bool   { return true }
func intact() bool { return false }

func TestWhatFollowsAnAttempt(t *testing.T) {
	oneNode := &scope.Attempt{OneNode: true}
	for name, c := range map[string]struct {
		ending ending
		want   retry
	}{
		"success":                           {ending{}, noRetry},
		"a plain failure":                   {ending{err: errFailed, reads: true}, noRetry},
		"a wait in the queue":               {ending{interrupted: waitedInQueue, consumed: true}, atCurrentVersion},
		"a wait for mutations":              {ending{interrupted: waitedForMutations}, atCurrentVersion},
		"a new temporary database":          {ending{interrupted: sessionChanged}, atCurrentVersion},
		"a race":                            {ending{err: fmt.Errorf("rename: %w", scope.ErrRace)}, atCurrentVersion},
		"a collected version":               {ending{err: meta.ErrGone, reads: true}, atCurrentVersion},
		"a race after the data was read":    {ending{err: scope.ErrRace, consumed: true}, noRetry},
		"a conflict after a row":            {ending{err: exec.Delivered{Err: meta.ErrGone}, reads: true}, noRetry},
		"a conflict after the header":       {ending{err: meta.ErrGone, reads: true, replyBegun: true}, noRetry},
		"an outage that a read can survive": {ending{err: errFailed, reads: true, mayGoStale: true}, atCurrentVersion},
		"a lost node":                       {ending{err: errFailed, answering: true, elsewhere: oneNode}, atSameVersion},
		"a lost node after the header":      {ending{err: errFailed, answering: true, replyBegun: true, elsewhere: oneNode}, atSameVersion},
		"a lost node after a row":           {ending{err: exec.Delivered{Err: errFailed}, answering: true, elsewhere: oneNode}, noRetry},
		"a lost node under INSERT SELECT":   {ending{err: errFailed, elsewhere: oneNode}, atCurrentVersion},
		"a lost engine under a read":        {ending{err: errFailed, reads: true, backendLost: lost}, onNewBackend},
		"a lost engine under a change":      {ending{err: errFailed, backendLost: lost}, noRetry},
		"a lost engine after the header":    {ending{err: errFailed, reads: true, replyBegun: true, backendLost: lost}, noRetry},
		"a lost engine after external data": {ending{err: errFailed, reads: true, consumed: true, backendLost: lost}, noRetry},
	} {
		if c.ending.backendLost == nil {
			c.ending.backendLost = intact
		}
		history, got := retries{}.after(c.ending)
		if got != c.want {
			t.Errorf("%s: got retry %d, want %d", name, got, c.want)
		}
		if wantMoved := c.ending.elsewhere != nil && got != noRetry; history.spread.OneNode != wantMoved {
			t.Errorf("%s: the next attempt is %+v", name, history.spread)
		}
	}
}

// attemptsUntilGivenUp counts attempts that all end alike.
func attemptsUntilGivenUp(history retries, e ending) (attempts int) {
	for next := atCurrentVersion; next != noRetry && attempts <= 10*maxTries; attempts++ {
		history, next = history.after(e)
	}
	return attempts
}

func TestRetriesEnd(t *testing.T) {
	race := ending{err: scope.ErrRace, backendLost: intact}
	if got := attemptsUntilGivenUp(retries{}, race); got != maxTries {
		t.Errorf("a statement that always races ran %d times, want %d", got, maxTries)
	}
	if got := attemptsUntilGivenUp(retries{}, ending{err: errFailed, reads: true, backendLost: lost}); got != maxBackends {
		t.Errorf("a read that kills every engine ran %d times, want %d", got, maxBackends)
	}
	waited, _ := retries{tries: maxTries}.after(ending{interrupted: waitedForMutations})
	if got := attemptsUntilGivenUp(waited, race); got != maxTries {
		t.Errorf("after a wait for mutations, a statement had %d tries, want all %d", got, maxTries)
	}
}

func TestAFailedChangeStillLetsTheNodeNoticeAWipedDisk(t *testing.T) {
	asked := false
	retries{}.after(ending{err: errFailed, consumed: true, backendLost: func() bool { asked = true; return true }})
	if !asked {
		t.Error("the backend was not told of the failure")
	}
}
