package chaos

import (
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"testing"
	"time"
)

var (
	seeds   = flag.Int("seeds", 0, "run this `number` of trials; with none, only a short one")
	soak    = flag.Duration("soak", 0, "run the soak for this long")
	first   = flag.Uint64("seed", uint64(rand.Uint32()), "the first trial's `seed`")
	minTime = flag.Duration("for", time.Minute, "how long each trial lasts at least; faults and writes are in proportion")
	only    = flag.String("faults", "", "inject only the faults whose names match this `regexp`")
	skew    = flag.Bool("skew", true, "give each process a wrong clock, which takes a build of Go's own library")
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == etcdRole {
		log.Fatal(serveEtcd(os.Args[2]))
	}
	os.Exit(m.Run())
}

func skipWithoutSeeds(t *testing.T) {
	if *seeds == 0 {
		t.Skip("run it by `make chaos`")
	}
}

func faultsNamed(t *testing.T, pattern string) []fault {
	match := regexp.MustCompile(pattern)
	named := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return !match.MatchString(f.name) })
	if len(named) == 0 {
		t.Fatalf("no fault's name matches %q", pattern)
	}
	return named
}

func TestShortTrial(t *testing.T) {
	skipWithoutTools(t)
	t.Log("seed", *first)
	trial{
		binary: build(t), seed: *first, faults: faultsNamed(t, "^(kill a node while S3 refuses|kill the leader|S3 loses replies)$"), minFaults: 3, longest: 2 * time.Second,
	}.wantNoBreach(t)
}

func TestPromisesHoldUnderFaults(t *testing.T) {
	skipWithoutSeeds(t)
	tr := trial{faults: faultsNamed(t, *only), minTime: *minTime, minFaults: int(5 * minTime.Minutes()), minWrites: int(500 * minTime.Minutes())}
	if *skew {
		tr.binary = build(t, skewedClock...)
	} else {
		tr.binary = build(t)
	}
	for i := range uint64(*seeds) {
		own := tr
		own.seed = *first + i
		t.Run(fmt.Sprint("seed ", own.seed), func(t *testing.T) {
			t.Parallel()
			own.wantNoBreach(t)
		})
	}
}

// Each build is broken on purpose in one way.
func TestBrokenBuildsAreCaught(t *testing.T) {
	skipWithoutSeeds(t)
	for name, broken := range map[string]struct {
		faults   string
		promises []string
		edits    []edit
	}{
		"fencing": {"^depose", []string{snapshot, durable}, []edit{
			{"metasvc/internal/journal/etcd.go", ".If(f.Fence)", ""},
			{"metasvc/election.go", "cancel(journal.ErrDeposed)", "_ = ctx"},
		}},
		"atomic commit": {"^kill a node$", []string{atomicity}, []edit{{
			"compute/internal/cluster/meta/ticket.go", "	err := t.settle(",
			"for ; len(ops) > 1 && ops[0].GetAddParts() != nil; ops = ops[1:] {\n_ = t.Commit(ctx, ops[0])\n}\n	err := t.settle(",
		}}},
		"the horizon": {"^restart a node$", []string{collection}, []edit{{
			"metasvc/collect.go", "kept := after.Packs()",
			"kept := map[string]bool{}\nfor _, t := range after.Tables {\nfor _, p := range t.PartsAt(after.Number) {\nkept[p.Location.Pack] = true\n}\n}",
		}}},
	} {
		t.Run(name, func(t *testing.T) {
			tr := trial{faults: faultsNamed(t, broken.faults), seed: *first, minFaults: 3}
			tr.binary = build(t, broken.edits...)
			breaches := tr.run(t)
			if t.Log(breaches); !slices.ContainsFunc(breaches, func(b breach) bool { return slices.Contains(broken.promises, b.promise) }) {
				t.Errorf("the judge finds no breach of %q", broken.promises)
			}
		})
	}
}

func skipWithoutTools(t *testing.T) {
	if _, err := exec.LookPath("minio"); runtime.GOOS != "linux" || err != nil && os.Getenv("CI") == "" {
		t.Skip("it needs Linux and minio")
	}
}
