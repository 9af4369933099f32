package chaos

import (
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// lingering names the faults that end no metad and no steady node. A restart would hide what has leaked.
const lingering = "^(cut|S3 |depose|scale|flip|fill etcd|freeze (the leader|a member|a node without)|kill a member)"

// resource is something that a process could leak. It may grow by a quarter, and by slack besides.
type resource struct {
	name  string
	slack float64
}

var (
	memory      = resource{"MiB of memory", 16}
	goroutines  = resource{"goroutines", 20}
	descriptors = resource{"file descriptors", 20}
	mounts      = resource{"mounts", 4}
	scratch     = resource{"MiB of scratch disk", 4}
)

// gauge is a resource of one process, or of all metads together, since they take turns to lead.
type gauge struct {
	owner string
	resource
}

// thirds returns the medians of the middle and the last third of samples. The first is for caches to fill.
func thirds(samples []float64) (middle, last float64) {
	n := len(samples) / 3
	median := func(of []float64) float64 { return slices.Sorted(slices.Values(of))[n/2] }
	return median(samples[n : 2*n]), median(samples[len(samples)-n:])
}

func (r resource) level(samples []float64) bool {
	middle, last := thirds(samples)
	return last <= 1.25*middle+r.slack
}

func TestGrowthIsToldFromNoise(t *testing.T) {
	for want, samples := range map[bool][]float64{true: {1, 50, 90, 100, 900, 100, 110, 900, 90}, false: {100, 200, 300, 400, 500, 600, 700, 800, 900}} {
		if goroutines.level(samples) != want {
			t.Errorf("%v are level: %v", samples, !want)
		}
	}
}

func TestNothingGrowsInASoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("run it by `make soak`")
	}
	samples, pids := map[gauge][]float64{}, map[string]int{}
	tr := trial{binary: build(t), seed: *first, faults: faultsNamed(t, lingering), minTime: *soak, minFaults: 9}
	tr.calm = func(c *cluster) {
		time.Sleep(3 * time.Second) // What the fault has held up gets done.
		for g, value := range c.usage(pids) {
			samples[g] = append(samples[g], value)
		}
	}
	tr.wantNoBreach(t)
	for _, g := range slices.SortedFunc(maps.Keys(samples), func(a, b gauge) int { return strings.Compare(a.name+a.owner, b.name+b.owner) }) {
		middle, last := thirds(samples[g])
		if t.Logf("%s: %.1f, then %.1f %s", g.owner, middle, last, g.name); !g.level(samples[g]) {
			t.Errorf("that is not level: %.0f", samples[g])
		}
	}
}

// usage measures every gauge. pids are the processes that were measured before, which must still be the same.
func (c *cluster) usage(pids map[string]int) map[gauge]float64 {
	used := map[gauge]float64{}
	process := func(name, owner string, pid int) {
		if known, ok := pids[name]; ok && known != pid {
			c.Errorf("%s has been restarted", name)
		}
		pids[name] = pid
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		c.check(err)
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
		c.check(err)
		used[gauge{owner, memory}] += c.numberAfter(status, "RssAnon:") / 1024
		used[gauge{owner, descriptors}] += float64(len(open))
	}
	for _, m := range c.metads {
		process(m.name, "the metads", m.pid())
		used[gauge{"the metads", goroutines}] += c.goroutinesOf(m)
	}
	for _, n := range c.nodes {
		engine, err := testcluster.EnginePID(c.Context(), n.pid())
		c.check(err)
		process(n.name, n.name, n.pid())
		process(n.name+"'s engine", n.name+"'s engine", engine)
		tables, err := filepath.Glob(filepath.Join(n.disk(), "*", "engine", "disks", "*", "store", "*", "*"))
		if c.check(err); len(tables) == 0 {
			c.Errorf("no mount is found on %s", n.name)
		}
		used[gauge{n.name, goroutines}], used[gauge{n.name, mounts}], used[gauge{n.name, scratch}] = c.goroutinesOf(n), float64(len(tables)), scratchBytes(n.disk())/(1<<20)
	}
	return used
}

func (c *cluster) numberAfter(text []byte, label string) (n float64) {
	_, rest, _ := strings.Cut(string(text), "\n"+label)
	_, err := fmt.Sscan(rest, &n)
	c.check(err)
	return n
}

func (c *cluster) goroutinesOf(m *member) float64 {
	resp, err := (&http.Client{Timeout: callTimeout}).Get("http://" + m.metrics + "/metrics")
	c.check(err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	c.check(err)
	return c.numberAfter(text, "go_goroutines")
}

// scratchBytes counts all of a node's folder but its caches and its engine's log, which have limits of their own. A file or
// folder takes at least a block.
func scratchBytes(dir string) (total float64) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !isCached(path) && !strings.HasSuffix(path, ".log") {
			if info, err := entry.Info(); err == nil {
				total += float64(max(info.Size(), 4096))
			}
		}
		return nil
	})
	return total
}
