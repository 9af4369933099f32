package merge

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/write/rewrite"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func policyAt(now int64, settings ...*storev1.Setting) policy {
	def := &storev1.Table{Schema: &storev1.Schema{Ttl: "at", Settings: settings}}
	return policy{def: def, now: now, maxBytes: 1 << 50, usable: func(*storev1.Part) bool { return true }}
}

func part(sequence, bytes uint64, at int64) *storev1.Part {
	return &storev1.Part{PartitionId: "all", MinSequence: sequence, MaxSequence: sequence, Bytes: bytes, UnixSeconds: at}
}

// settle runs merges until none is chosen, and returns the parts and the bytes written.
func settle(t *testing.T, parts []*storev1.Part, now int64) ([]*storev1.Part, uint64) {
	var written uint64
	for runs := policyAt(now).choose(parts).merges; runs != nil; runs = policyAt(now).choose(parts).merges {
		run := runs[0]
		i := slices.Index(parts, run[0])
		if !slices.Equal(parts[i:i+len(run)], run) || len(run) < 2 || len(run) > maxRun {
			t.Fatalf("a run of %d parts is not of adjacent ones", len(run))
		}
		written += rewrite.BytesOf(run)
		parts = slices.Replace(parts, i, i+len(run), part(run[0].MinSequence, rewrite.BytesOf(run), now))
	}
	return parts, written
}

func TestMergesKeepPartsFewAndWritesLogarithmic(t *testing.T) {
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	r := rand.New(rand.NewPCG(seed, 0))
	const inserts = 3000
	for name, gap := range map[string]int64{"busy": 1, "trickling": 3 * quietSeconds} {
		var parts []*storev1.Part
		var inserted, written, more uint64
		now, most := int64(0), 0
		for i := range uint64(inserts) {
			parts = append(parts, part(i+1, 1<<20+r.Uint64N(1<<20), now))
			inserted, now = inserted+parts[len(parts)-1].Bytes, now+gap
			parts, more = settle(t, parts, now)
			written, most = written+more, max(most, len(parts))
		}
		for range 20 {
			now += quietSeconds
			parts, more = settle(t, parts, now)
			written += more
		}
		amplification := float64(written) / float64(inserted)
		t.Logf("%s: each byte was merged %.1f times; at most %d parts, and %d at rest", name, amplification, most, len(parts))
		if amplification > math.Log2(inserts) || most > 60 || len(parts) > 12 || rewrite.BytesOf(parts) != inserted {
			t.Errorf("%s: too many parts or writes", name)
		}
	}
}

func TestARunNeverSpansAPartThatIsLeftAlone(t *testing.T) {
	parts := []*storev1.Part{part(1, 1, 0), part(2, 1, 0), part(3, 1, 0), part(4, 1, 0)}
	po := policyAt(100)
	po.usable = func(p *storev1.Part) bool { return p != parts[1] }
	if got := po.choose(parts).merges; len(got) != 1 || !slices.Equal(got[0], parts[2:]) {
		t.Errorf("got %v, want the last two", got)
	}
}

func TestATaskHoldsOneRunOfAPartitionAndFitsItsSpace(t *testing.T) {
	var parts []*storev1.Part
	for i := range uint64(12) {
		p := part(i+1, 100, 0)
		p.Bucket, p.PartitionId = uint32(i%2), []string{"a", "b"}[i/6]
		parts = append(parts, p)
	}
	po := policyAt(100)
	if got := po.choose(parts).merges; len(got) != 2 || got[0][0].PartitionId == got[1][0].PartitionId {
		t.Errorf("got %v, want one run of each partition", got)
	}
	po.maxBytes = 250
	if got := po.choose(parts).parts(); rewrite.BytesOf(got) != 200 {
		t.Errorf("a task of %d bytes, want 200", rewrite.BytesOf(got))
	}
}

func TestTTL(t *testing.T) {
	clause := schema.TTLClause(policyAt(0).def.Schema)
	onlyDrop := &storev1.Setting{Name: "ttl_only_drop_parts", Value: "1"}
	const now = 100_000
	for name, c := range map[string]struct {
		ttl             *storev1.PartTTL
		po              policy
		dropped, merged int
	}{
		"no TTL":                      {nil, policyAt(now), 0, 0},
		"not yet":                     {&storev1.PartTTL{First: now + 1, All: now + 2, Clause: clause}, policyAt(now), 0, 0},
		"some rows":                   {&storev1.PartTTL{First: now, All: now + 1, Clause: clause}, policyAt(now), 0, 1},
		"some rows, applied lately":   {&storev1.PartTTL{First: now, All: now + 1, Clause: clause, Applied: now - 60}, policyAt(now), 0, 0},
		"some rows, whole parts only": {&storev1.PartTTL{First: now, All: now + 1, Clause: clause}, policyAt(now, onlyDrop), 0, 0},
		"all rows":                    {&storev1.PartTTL{First: 1, All: now, Clause: clause}, policyAt(now, onlyDrop), 1, 0},
		"all rows, by an old clause":  {&storev1.PartTTL{First: 1, All: now, Clause: clause + 1}, policyAt(now, onlyDrop), 0, 1},
	} {
		p := part(1, 1, 0)
		p.Ttl = c.ttl
		if got := c.po.choose([]*storev1.Part{p}); len(got.expired) != c.dropped || len(got.merges) != c.merged {
			t.Errorf("%s: %d dropped and %d merged, want %d and %d", name, len(got.expired), len(got.merges), c.dropped, c.merged)
		}
	}
}
