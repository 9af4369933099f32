package chaos

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

// trial is one run. It goes on until it has reached each of its minimums.
type trial struct {
	binary string
	seed   uint64
	// faults are dealt in an order that follows from the seed. The timing of processes does not.
	faults               []fault
	minTime              time.Duration
	minFaults, minWrites int
	// longest cuts each fault short, unless it is zero.
	longest time.Duration
	// calm, if set, is called after each recovery.
	calm func(*cluster)
}

func (tr trial) wantNoBreach(t *testing.T) {
	for _, b := range tr.run(t) {
		t.Errorf("the promise %q is broken: %s", b.promise, b.how)
	}
}

// run returns the promises that were broken. The test itself fails if the cluster does not recover from a fault.
func (tr trial) run(t *testing.T) (breaches []breach) {
	r := rand.New(rand.NewPCG(tr.seed, 0))
	w := startClients(startCluster(t, tr.binary, r))
	defer func() {
		if t.Failed() || len(breaches) > 0 {
			t.Logf("seed %d: the history and the logs are in %s", tr.seed, w.keepEvidence())
		}
	}()
	w.check(w.awaitRecovery())
	w.mustRun("CREATE SNAPSHOT IF NOT EXISTS early")
	var deck []fault
	injected := 0
	for ; len(breaches) == 0 && (w.now() < tr.minTime || injected < tr.minFaults || len(w.where(succeeded(insert))) < tr.minWrites); injected++ {
		if len(deck) == 0 {
			deck = slices.Clone(tr.faults)
			r.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		d := lasting(r)
		err := w.inject(deck[0], min(d, cmp.Or(tr.longest, d)), r)
		if err == nil && tr.calm != nil {
			tr.calm(w.cluster)
		}
		if deck, breaches = deck[1:], slices.Concat(judge(w.where(everything)), w.judgeExits()); len(breaches) == 0 {
			w.check(err)
		}
	}
	if w.stop(); len(breaches) == 0 {
		breaches = slices.Concat(w.judgeTheEnd(), judge(w.where(everything)), w.judgeExits())
	}
	t.Logf("seed %d: %v, %d faults, %d acknowledged inserts, %d of unknown outcome, %d messages, %d calls in all", tr.seed, w.now().Round(time.Second), injected,
		len(w.where(succeeded(insert))), len(w.where(func(c call) bool { return c.Kind == insert && c.Outcome == unknown })), w.produced.Load(), len(w.where(everything)))
	t.Logf("%d rounds of repacking", w.repacks())
	return breaches
}

// repacks counts the rounds of repacking that leaders have committed.
func (c *cluster) repacks() (n int) {
	for _, m := range c.metads {
		m.mu.Lock()
		for _, r := range m.runs {
			n += strings.Count(r.Output(), "repacked")
		}
		m.mu.Unlock()
	}
	return n
}

func everything(call) bool { return true }

// inject runs one fault, and reports whether the cluster recovers.
func (w *clients) inject(f fault, d time.Duration, r *rand.Rand) error {
	began := w.now()
	victim, heal := f.begin(w.cluster, r)
	w.Logf("%v: %s for %v: %s", began.Round(time.Millisecond), f.name, d, victim)
	time.Sleep(d)
	heal()
	healed := w.now()
	if err := w.awaitRecovery(); err != nil {
		return fmt.Errorf("after %q: %w", f.name, err)
	}
	if k, ok := map[string]kind{killNode: read, killLeader: insert}[f.name]; ok {
		var longest time.Duration
		for _, n := range w.nodes {
			if n.name != victim {
				longest = max(longest, longestWait(w.where(everything), k, n.name, began, healed))
			}
		}
		w.Logf("the longest wait for a successful %s was %v", k, longest.Round(time.Millisecond))
	}
	return nil
}

// awaitRecovery returns once every node has served an insert and a read that began after now.
func (w *clients) awaitRecovery() error {
	since := w.now()
	return w.await(func(context.Context) error {
		recent := w.where(func(c call) bool { return c.Began > since })
		for _, n := range w.nodes {
			for _, k := range []kind{insert, read} {
				tried := filter(recent, func(c call) bool { return c.Node == n.name && c.Kind == k })
				if !slices.ContainsFunc(tried, succeeded(k)) {
					return fmt.Errorf("no %s succeeds on %s; the last error is %q", k, n.name, append([]call{{}}, tried...)[len(tried)].Error)
				}
			}
		}
		return nil
	})
}

// judgeTheEnd reads everything once more, from empty caches, and has fsck look at S3.
func (w *clients) judgeTheEnd() (breaches []breach) {
	for _, n := range w.nodes {
		kill(nil, nil, n)()
	}
	for _, n := range w.nodes {
		err := w.await(func(context.Context) error {
			early := w.readLedger(reread, n, "ledger", url.Values{"as_of": {"early"}})
			w.add(early)
			if now := w.read(n); early.Outcome != done || now.Outcome != done {
				return errors.New(early.Error + now.Error)
			}
			if c := w.consumed(n); int64(c.Value) != w.produced.Load() {
				return fmt.Errorf("%d of %d messages have landed %s", c.Value, w.produced.Load(), c.Error)
			}
			return nil
		})
		if err != nil {
			breaches = breached(durable, "%s cannot read everything: %v", n.name, err)
			break
		}
	}
	var report *adminv1.FsckResponse
	err := w.await(func(ctx context.Context) error {
		conn, err := testcluster.Admin{Addr: w.leader().addr}.Dial()
		if err != nil {
			return err
		}
		defer conn.Close()
		if report, err = adminv1.NewAdminServiceClient(conn).Fsck(ctx, &adminv1.FsckRequest{}); err == nil && report.Orphaned > 0 { // A sweep may yet come.
			return fmt.Errorf("%d orphans", report.Orphaned)
		}
		return err
	})
	if err != nil || report.Missing+report.Corrupt > 0 {
		breaches = append(breaches, breached(collection, "fsck finds %.1000v (%v)", report, err)...)
	}
	return breaches
}

// judgeExits fails the test for a process that has panicked, and reports a metad that has found its own stores damaged.
func (w *clients) judgeExits() []breach {
	for _, m := range slices.Concat(w.metads, w.nodes) {
		m.mu.Lock()
		runs := slices.DeleteFunc(slices.Clone(m.runs[:len(m.runs)-1]), func(r *run) bool { return r.ended })
		m.mu.Unlock()
		for _, r := range runs {
			output := r.Output()
			if strings.Contains(output, "\ngoroutine ") {
				w.Fatalf("%s has crashed:\n%s", m.name, r.Logs())
			}
			last := output[strings.LastIndex(strings.TrimSpace(output), "\n")+1:]
			if slices.Contains(w.metads, m) && (strings.Contains(last, "do not belong") || strings.Contains(last, "corrupt")) {
				return breached(durable, "%s gave up: %s", m.name, last)
			}
		}
	}
	return nil
}

// keepEvidence returns a new folder that outlasts the test.
func (w *clients) keepEvidence() string {
	dir, err := os.MkdirTemp("", "tidehouse-chaos-")
	w.check(err)
	var lines []byte
	for _, c := range w.where(everything) {
		line, err := json.Marshal(c)
		w.check(err)
		lines = append(append(lines, line...), '\n')
	}
	w.check(os.WriteFile(filepath.Join(dir, "history.jsonl"), lines, 0o600))
	for _, m := range w.members() {
		text := fmt.Sprintf("The history starts at %s.\n", w.start.Format(time.RFC3339Nano))
		m.mu.Lock()
		for _, r := range m.runs {
			text += fmt.Sprintf("--- process %d\n%s", r.PID(), r.Output())
		}
		m.mu.Unlock()
		w.check(os.WriteFile(filepath.Join(dir, m.name+".log"), []byte(text), 0o600))
	}
	return dir
}
