package plan

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/read/plan/stage"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// table has one part of that many bytes in each bucket, or none for 0.
func table(database, name string, bytes ...uint64) *meta.Table {
	t := &meta.Table{Def: &storev1.Table{Database: database, Name: name, Buckets: uint32(len(bytes))}}
	for i, n := range bytes {
		t.Buckets = append(t.Buckets, &clusterv1.BucketSummary{Index: uint32(i), Parts: min(n, 1), Bytes: n})
	}
	return t
}

// onA plans for node a of a, b and c, which own two of six buckets each. Engines are named A, B and C.
func onA() Inputs {
	p := &storev1.Placement{Maps: []*storev1.Owners{{Owners: strings.Fields("a b c a b c")}}}
	for _, id := range []string{"a", "b", "c"} {
		p.Members = append(p.Members, &storev1.Member{Id: id, Engine: strings.ToUpper(id), State: storev1.MemberState_MEMBER_STATE_READY})
	}
	return Inputs{
		Node: "a", Engine: "A", Placement: p, SplitMinBytes: 60, Spread: true, SnapshotName: (*clusterv1.Snapshot).String,
		Asker: oneColumn{}, Functions: &stage.Functions{},
	}
}

// oneColumn is an engine in which every query has just the column n.
type oneColumn struct{}

func (oneColumn) Describe(Question) ([]stage.Column, error) {
	return []stage.Column{{Name: "n", Type: "UInt64"}}, nil
}
func (oneColumn) Select(Question) ([]string, error) { return nil, errors.ErrUnsupported }

// scan returns a query that reads all of a table with one part of that many bytes in each bucket.
func scan(t *testing.T, bytes ...uint64) *resolve.Query {
	head := catalog(1)
	head.Table("default", "t").Buckets = table("", "", bytes...).Buckets
	return analyze(t, head, "SELECT n FROM t")
}

// scanned returns the shares of a plan's first table that some node reads.
func scanned(p Plan) []*clusterv1.Share {
	return slices.DeleteFunc(slices.Clone(p.Snapshots[0].Tables[0].Shares), func(s *clusterv1.Share) bool {
		return s.Engine != "" && !slices.Contains(p.Snapshots[1].Derived[0].Engines, s.Engine)
	})
}

func reading(tables ...*meta.Table) *resolve.Query {
	q := &resolve.Query{}
	for _, t := range tables {
		q.Sources = append(q.Sources, resolve.Source{Database: t.Def.Database, Name: t.Def.Name, Table: t})
	}
	return q
}

func describe(shares []*clusterv1.Share) string {
	var words []string
	for _, share := range shares {
		word := share.Engine + ":"
		for _, b := range share.Buckets {
			word += fmt.Sprint(b.Index)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func TestPlanGivesBucketsToTheirOwners(t *testing.T) {
	const whole = ":012345"
	drainA := func(p *Inputs) { p.Placement.Members[0].State = storev1.MemberState_MEMBER_STATE_DRAINING }
	full := []uint64{10, 10, 10, 10, 10, 10}
	for _, c := range []struct {
		name   string
		bytes  []uint64
		change func(*Inputs)
		want   string
		peers  int
	}{
		{"large", full, func(*Inputs) {}, "A:03 B:14 C:25", 2},
		{"small", full, func(p *Inputs) { p.SplitMinBytes++ }, whole, 0},
		{"unsafe shape", full, func(p *Inputs) { p.Spread = false }, whole, 0},
		{"no rows needed", full, func(p *Inputs) { p.Spread, p.ShapeOnly = false, true }, ":", 0},
		{"empty", make([]uint64, 6), func(p *Inputs) { p.SplitMinBytes = 0 }, whole, 0},
		{"parts only here", []uint64{99, 0, 0, 0, 0, 0}, func(*Inputs) {}, whole, 0},
		{"parts only there", []uint64{0, 99, 0, 0, 0, 0}, func(*Inputs) {}, "B:14", 1},
		{"restarted engine", full, func(p *Inputs) { p.Engine = "new" }, "B:14 C:25 new:03", 2},
		{"failed peer", full, func(p *Inputs) { p.Avoid = []string{"c"} }, "A:023 B:145", 1},
		{"all peers failed", full, func(p *Inputs) { p.Avoid = []string{"b", "c"} }, whole, 0},
		{"handing over", full, func(p *Inputs) { drainA(p); p.Placement.Maps[0].Next = strings.Fields("b b c c b c") }, "A:03 B:14 C:25",
			2},
		{"handed over", full, func(p *Inputs) { drainA(p); p.Placement.Maps[0].Owners = strings.Fields("b b c c b c") }, "B:014 C:235", 2},
		{"another group", full, func(p *Inputs) {
			p.Node, p.Placement.Members[0].Group, p.Placement.Members[2].Group = "c", "g", "g"
			p.Engine, p.Placement.Maps = "C", append(p.Placement.Maps, &storev1.Owners{Group: "g", Owners: strings.Fields("a a a c c c")})
		}, "A:012 C:345", 1},
		{"no members", full, func(p *Inputs) { p.Placement = &storev1.Placement{} }, whole, 0},
		{"no map yet", []uint64{50, 50, 50}, func(*Inputs) {}, "A:0 B:1 C:2", 2},
	} {
		pl := onA()
		c.change(&pl)
		p := Make(pl, scan(t, c.bytes...))
		if got := describe(scanned(p)); got != c.want || len(p.Peers) != c.peers {
			t.Errorf("%s: got %q with %d peers, want %q with %d", c.name, got, len(p.Peers), c.want, c.peers)
		}
	}
}

// A snapshot is named by its contents, so the order in which a query names tables must not show in it.
func TestPlanSortsTablesByDatabase(t *testing.T) {
	in := onA()
	in.Spread = false
	p := Make(in, reading(table("x", "u", 50, 50, 50), table("y", "t", 1), table("x", "t", 50, 50, 50)))
	x := p.Snapshots[0].Tables
	if len(p.Snapshots) != 2 || len(x) != 2 || x[0].Table.Name != "t" || x[1].Table.Name != "u" {
		t.Errorf("got %v", p.Snapshots)
	}
}

func FuzzPlanScansEveryPartOnce(f *testing.F) {
	for seed := range uint64(200) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		r, pl := rand.New(rand.NewPCG(seed, 0)), onA()
		usable := map[string]bool{"": true}
		for _, m := range pl.Placement.Members {
			switch r.IntN(5) {
			case 0:
				m.State = storev1.MemberState(r.IntN(2)*2 + 1) // Joining or draining.
				usable[m.Engine] = m.State == storev1.MemberState_MEMBER_STATE_DRAINING
			case 1:
				pl.Avoid = append(pl.Avoid, m.Id)
			default:
				usable[m.Engine] = true
			}
		}
		bytes, owners := make([]uint64, 1+r.IntN(40)), &storev1.Owners{}
		for i := range bytes {
			bytes[i], owners.Owners = r.Uint64N(3)*20, append(owners.Owners, []string{"a", "b", "c", "gone", ""}[r.IntN(5)])
		}
		pl.Placement.Maps = []*storev1.Owners{owners}

		p, scans := Make(pl, scan(t, bytes...)), make([]int, len(bytes))
		for _, share := range scanned(p) {
			onPeer := slices.ContainsFunc(p.Peers, func(m *storev1.Member) bool { return m.Engine == share.Engine })
			pinned := share.Engine == "" || share.Engine == "A" || onPeer
			if !usable[share.Engine] || !pinned {
				t.Errorf("engine %s has a share; usable are %v, and the peers %v", share.Engine, usable, p.Peers)
			}
			for _, b := range share.Buckets {
				scans[b.Index]++
			}
		}
		for i, n := range scans {
			if n != 1 && bytes[i] > 0 {
				t.Errorf("bucket %d is scanned %d times", i, n)
			}
		}
	})
}
