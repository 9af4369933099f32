package metasvc

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/metasvc/internal/testbed"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// wantFindings takes each as "PROBLEM key [table part]".
func (r *rig) wantFindings(quick bool, want ...string) {
	r.t.Helper()
	resp, err := r.fsck(r.ctx, quick)
	check(r.t, err)
	var got []string
	for _, f := range resp.Findings {
		got = append(got, strings.TrimSpace(fmt.Sprintln(strings.TrimPrefix(f.Problem.String(), "PROBLEM_"), f.Key, f.Table, f.Part)))
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("fsck found\n%q, want\n%q", got, want)
	}
}

func TestFsckNamesThePartsThatDamageReaches(t *testing.T) {
	r := newRig(t)
	table, parts := r.create("t"), []*storev1.Part{{}, {Level: 2}}
	key := r.insert(table, parts...)
	r.do(cloneOp(table, 2, r.create("clone"), 3))
	r.do(dropOp(table))
	whole := r.bucket.Get(key)
	found := func(problem string, parts ...string) (list []string) {
		for _, table := range []string{"clone", "t"} {
			for _, part := range parts {
				list = append(list, fmt.Sprint(problem, " ", key, " ", table, " ", part))
			}
		}
		return list
	}
	r.wantFindings(false)
	r.bucket.Flip(key, 0)
	r.wantFindings(false, found("CORRUPT", "all_1_1_0")...)
	r.wantFindings(true)
	r.bucket.Set(key, whole[:parts[1].Location.Offset+1])
	r.wantFindings(true, found("CORRUPT", "all_2_2_2")...)
	r.bucket.Set(key, whole)
	r.bucket.Flip(key, uint64(len(whole)-1))
	r.wantFindings(false, found("CORRUPT", "all_1_1_0", "all_2_2_2")...)
	r.bucket.Set(key, []byte{})
	r.wantFindings(false, found("CORRUPT", "all_1_1_0", "all_2_2_2")...)
	r.bucket.Set(key, nil)
	r.bucket.Flip(layout.Checkpoint(0), 12)
	r.wantFindings(true, append(found("MISSING", "all_1_1_0", "all_2_2_2"), "CORRUPT "+layout.Checkpoint(0))...)
}

func TestFsckFailsRatherThanGuess(t *testing.T) {
	r := newRig(t)
	r.insert(r.create("t"))
	r.bucket.Inject("GET "+layout.Packs, 0, testbed.Fail)
	if resp, err := r.fsck(r.ctx, false); !errors.Is(err, testbed.ErrInjected) {
		t.Errorf("got %v, %v", resp, err)
	}
}

func TestFsckTellsOrphansFromWhatIsPending(t *testing.T) {
	r := newRig(t)
	check(t, r.collector.pass(r.ctx, time.Now()))
	table := r.create("t")
	stray := r.upload(r.ticket(), &storev1.Part{})
	garbage := r.insert(table)
	r.heartbeat(1, 1)
	r.wantFindings(false, "PENDING "+stray)
	r.heartbeat(1, 2)
	r.wantFindings(false, "ORPHANED "+stray)
	r.heartbeat(2, 2) // A loss, so a sweep is due.
	r.wantFindings(false, "PENDING "+stray)
	r.collect()
	r.heartbeat(2, r.do(dropOp(table)))
	r.bucket.Inject("DELETE ", 0, testbed.Fail)
	if err := r.collector.pass(r.ctx, later()); err == nil {
		t.Fatal("nothing was to be deleted")
	}
	r.bucket.Set("readme", []byte("mine"))
	r.wantFindings(false, "PENDING "+garbage)
}

func TestFsckHoldsWhatItChecks(t *testing.T) {
	r := newRig(t)
	table := r.create("t")
	r.insert(table)
	r.do(dropOp(table))
	r.bucket.Inject("GET "+layout.Identity, 0, testbed.Before(r.collect))
	r.wantFindings(false)
	r.collect()
	r.wantPacks()
}

func TestFsckBoundsItsReply(t *testing.T) {
	r := newRig(t)
	r.collect()
	ticket := r.ticket()
	missing := r.insert(r.create("t"))
	r.bucket.Set(missing, nil)
	for i := range 1500 {
		r.bucket.Set(layout.Pack(layout.PackName(ticket, i)), []byte("x"))
	}
	resp, err := r.fsck(r.ctx, true)
	check(t, err)
	if resp.Orphaned != 1500 || resp.Omitted != 500 || len(resp.Findings) != 1001 || resp.Findings[0].Key != missing {
		t.Errorf("%d orphaned, %d omitted, %d findings, first %v", resp.Orphaned, resp.Omitted, len(resp.Findings), resp.Findings[0])
	}
}
