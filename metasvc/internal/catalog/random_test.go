package catalog

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func encode(m proto.Message) []byte {
	b, err := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	if err != nil {
		panic(err)
	}
	return b
}

// stored is all that a catalog would write to S3, in a fixed order, and sharing nothing with it.
func stored(c *Catalog) (cp *storev1.Checkpoint, manifests []*storev1.Manifest) {
	cp = proto.CloneOf(c.Checkpoint())
	slices.SortFunc(cp.Databases, func(a, b *storev1.Database) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(cp.Tables, func(a, b *storev1.CheckpointTable) int { return cmp.Compare(a.Id, b.Id) })
	slices.SortFunc(cp.Records, func(a, b *storev1.Record) int { return cmp.Compare(a.Key, b.Key) })
	slices.SortFunc(cp.Retired, func(a, b *storev1.RetiredPack) int { return cmp.Compare(a.Pack, b.Pack) })
	slices.SortFunc(cp.Tickets, func(a, b *storev1.EndedTicket) int { return cmp.Compare(a.Ticket.Nonce, b.Ticket.Nonce) })
	for _, t := range cp.Tables {
		for bucket, revision := range t.Manifests {
			if revision != 0 {
				manifests = append(manifests, proto.CloneOf(c.head.Manifest(t.Id, uint32(bucket))))
			}
		}
	}
	return cp, manifests
}

func image(c *Catalog) []byte {
	cp, manifests := stored(c)
	b := fmt.Append(encode(cp), c.head.bytes)
	for _, m := range manifests {
		b = fmt.Append(append(b, encode(m)...), c.head.Tables[m.TableId].Buckets[m.Bucket].totals)
	}
	return b
}

// published is a version, with what it held when it was new.
type published struct {
	*Version
	image []byte
}

// trial is one run of random edits against a catalog, a follower of its log, and the model.
type trial struct {
	*testing.T
	r              *rand.Rand
	live, follower *Catalog
	reference      *reference
	published      []published
	numbers        []uint64
	sent           []*storev1.Edit
	manifests      map[string]*storev1.Manifest // of the last checkpoint, by table and bucket
	outcomes       map[string]int               // by op and whether it committed
}

func TestRandomEditsAgreeWithAModel(t *testing.T) {
	seed, err := strconv.ParseUint(os.Getenv("TIDEHOUSE_SEED"), 10, 64)
	if err != nil {
		seed = rand.Uint64()
	}
	t.Logf("TIDEHOUSE_SEED=%d", seed)
	outcomes := map[string]int{}
	uncommitted := func() (names []string) {
		for fields, i := (&storev1.Op{}).ProtoReflect().Descriptor().Fields(), 0; i < fields.Len(); i++ {
			if name := fields.Get(i).Name(); outcomes[fmt.Sprint(name, true)] == 0 {
				names = append(names, string(name))
			}
		}
		if outcomes[fmt.Sprint("in_table", true)] == 0 {
			names = append(names, "advance_cursors, in a table")
		}
		return names
	}
	// Some steps seldom commit, so a few seeds need more runs.
	for run := uint64(0); run < 8 || run < 64 && uncommitted() != nil; run++ {
		x := &trial{T: t, r: rand.New(rand.NewPCG(seed, run)), live: New(), follower: New(), reference: newModel(), outcomes: outcomes}
		x.publish()
		for range 200 {
			x.step()
			x.checkRetained()
			x.checkNode()
			x.checkCursors()
		}
		for _, p := range x.published {
			if !bytes.Equal(image(&Catalog{head: *p.Version}), p.image) {
				t.Fatalf("version %d changed after it was published", p.Number)
			}
		}
	}
	if names := uncommitted(); names != nil {
		t.Errorf("these steps were never committed: %v", names)
	}
}

func (x *trial) publish() {
	v := x.live.Publish()
	x.published, x.numbers = append(x.published, published{v, image(&Catalog{head: *v})}), append(x.numbers, v.Number)
}

// batch has new edits, and delayed copies and revocations of earlier ones.
func (x *trial) batch() (edits []*storev1.Edit) {
	if x.r.IntN(10) == 0 {
		if e := (&writer{Rand: x.r, sees: x.live.Publish()}).repack(); e != nil {
			edits = append(edits, e)
		}
	}
	for range pick(x.r, 1, 1, 2, 4) {
		seen := max(0, len(x.published)-1-pick(x.r, 0, 0, 0, 0, 1, 3, 20))
		e := (&writer{Rand: x.r, sees: x.published[seen].Version, versions: x.numbers[:seen+1]}).edit()
		if len(x.sent) > 0 && x.r.IntN(6) == 0 {
			if e = proto.CloneOf(x.sent[max(0, len(x.sent)-1-x.r.IntN(30))]); x.r.IntN(3) == 0 {
				e.Ops = []*storev1.Op{op(&storev1.Revoke{})}
			}
		} else if e.Ticket != nil {
			x.sent = append(x.sent, proto.CloneOf(e))
		}
		edits = append(edits, e)
	}
	return edits
}

func (x *trial) step() {
	now := time.UnixMilli(int64(len(x.numbers)))
	var entry *storev1.LogEntry
	if x.r.IntN(100) == 0 {
		entry = x.live.RestoreEntry(now)
		x.replay(x.live, entry)
		x.reference.apply(entry.Edits[0])
	} else {
		edits := x.batch()
		var outcomes []*clusterv1.CommitResponse
		outcomes, entry = x.live.Apply(edits, now)
		for i, e := range edits { // After Apply, which has dealt their parts.
			if want := x.reference.apply(e); outcomes[i].GetCommitted() != want {
				x.Fatalf("got %v, but the model commits at %d: %v", outcomes[i], want, e)
			}
			for _, o := range e.Ops {
				name := o.ProtoReflect().WhichOneof(o.ProtoReflect().Descriptor().Oneofs().Get(0)).Name()
				if o.GetAdvanceCursors().GetInTable() {
					name = "in_table"
				}
				x.outcomes[fmt.Sprint(name, outcomes[i].GetCommitted() != 0)]++
			}
		}
	}
	if entry == nil {
		return
	}
	x.reference.advance(entry.Version)
	x.publish()
	x.replay(x.follower, proto.CloneOf(entry))
	if x.r.IntN(10) == 0 {
		cp, manifests := stored(x.live)
		x.follower, x.manifests = Load(cp, manifests), map[string]*storev1.Manifest{}
		for _, m := range manifests {
			x.manifests[fmt.Sprint(m.TableId, m.Bucket)] = proto.CloneOf(m)
		}
	}
	if !bytes.Equal(image(x.follower), image(x.live)) || !maps.Equal(x.follower.names, x.live.names) {
		x.Fatalf("the checkpoint and the log do not lead to version %d: %v", entry.Version, entry)
	}
	if x.r.IntN(30) == 0 { // A change of leader.
		x.live = Load(stored(x.follower))
		x.published[len(x.published)-1].Version = x.live.Publish()
	}
}

func (x *trial) replay(c *Catalog, entry *storev1.LogEntry) {
	if err := c.Replay(entry); err != nil {
		x.Fatal(err)
	}
}

func byID(parts []*storev1.Part) (list []modelPart) {
	for _, p := range parts {
		list = append(list, partOf(p))
	}
	slices.SortFunc(list, func(a, b modelPart) int { return cmp.Compare(a.id, b.id) })
	return list
}

// checkCursors compares those of the set, which has no history.
func (x *trial) checkCursors() {
	var got [2]*int64
	set := x.live.head.CursorSets["g"]
	for _, c := range set.GetCursors() {
		got[c.Partition] = &c.Position
	}
	if !reflect.DeepEqual(got, x.reference.cursors) {
		x.Fatalf("at version %d, the cursors are not the model's: %v", x.live.head.Number, set)
	}
}

// checkRetained reads every retained version, and checks that just their packs are kept.
func (x *trial) checkRetained() {
	v, needed := x.live.Publish(), maps.Clone(x.reference.retired)
	for _, version := range x.numbers {
		for _, n := range []uint64{version, version + 1} { // The second may have been lost in a restore.
			if v.Retains(n) != x.reference.retains(n) {
				x.Fatalf("at version %d, Retains(%d) = %v", v.Number, n, v.Retains(n))
			}
		}
		want := x.reference.history[version].tables
		if got := v.Past(version).Tables; v.Retains(version) && len(got) != len(want) {
			x.Fatalf("at version %d, version %d has tables %v, want %v", v.Number, version, got, want)
		}
		for id, t := range want {
			if !x.reference.keeps(id, version) {
				continue
			}
			def := v.Tables[id].DefAt(version)
			if def.GetDatabase() != t.database || def.Name != t.name || def.SchemaVersion != t.schema || def.Buckets != t.buckets ||
				def.Id != id || def.PartsFrom != t.partsFrom || def.FedFrom != t.fedFrom {
				x.Fatalf("at version %d, version %d has %v, want %+v", v.Number, version, def, t)
			}
			if got := model.TableCursor(def); !reflect.DeepEqual(got, t.cursor) {
				x.Fatalf("at version %d, version %d has the cursor of %v, want %+v", v.Number, version, def, t)
			}
			if got := byID(v.Tables[id].PartsAt(version)); !slices.Equal(got, t.parts) {
				x.Fatalf("at version %d, version %d has parts\n%v, want\n%v", v.Number, version, got, t.parts)
			}
			x.checkPlaces(v.Tables[id].PartsAt(version))
			for _, p := range t.parts {
				needed[x.reference.placeOf(p).pack] = true
			}
		}
	}
	for id, t := range v.Tables {
		for _, b := range t.Buckets {
			for _, p := range b.Parts {
				if p.Added == p.Removed && p.Added > v.Horizon { // It came and went in one version, and waits for the horizon.
					needed[p.Location.Pack] = true
				}
				for _, k := range x.reference.kept { // What is left of a version that came to be kept too late.
					if !k.Whole && (k.TableId == "" || k.TableId == id) && model.Visible(p, k.First) {
						needed[p.Location.Pack] = true
					}
				}
			}
		}
	}
	if !maps.Equal(v.Packs(), needed) || v.Reclaimable(v.Horizon, v.Kept) {
		x.Fatalf("version %d keeps %d packs, and needs %d", v.Number, len(v.Packs()), len(needed))
	}
}

func (x *trial) checkPlaces(parts []*storev1.Part) {
	for _, p := range parts {
		if want := x.reference.placeOf(partOf(p)); want != (place{p.Location.Pack, p.Location.Offset}) {
			x.Fatalf("part %d is at %v, want %v", p.Id, p.Location, want)
		}
	}
}

// node is what a compute node knows of the tables.
type node map[string]*clusterv1.TableChange

func (n node) learn(delta *clusterv1.CurrentResponse) node {
	for _, change := range delta.Tables {
		t := cmp.Or(n[change.TableId], &clusterv1.TableChange{})
		if change.Table != nil {
			t.Table, t.Buckets = change.Table, make([]*clusterv1.BucketSummary, change.Table.Buckets)
		}
		for _, b := range change.Buckets {
			t.Buckets[b.Index] = b
		}
		t.State, n[change.TableId] = cmp.Or(change.State, t.State), t
	}
	if delta.Listing != nil {
		maps.DeleteFunc(n, func(id string, _ *clusterv1.TableChange) bool { return !slices.Contains(delta.Listing.TableIds, id) })
	}
	return n
}

// checkNode leads a node from any earlier version to the present one, and to a retained one.
func (x *trial) checkNode() {
	v, known := x.live.Publish(), x.published[max(0, len(x.published)-1-x.r.IntN(pick(x.r, 3, 30, 200)))]
	delta := v.Since(known.Number)
	present := node{}.learn(known.Since(0)).learn(delta)
	if listing := cmp.Or(delta.Listing, known.listing()); len(listing.Databases) != len(x.reference.databases) || len(listing.Records) != len(x.reference.records) ||
		slices.ContainsFunc(listing.Records, func(r *storev1.Record) bool { return r.Version != x.reference.records[r.Key] }) ||
		listing.Switches.MergesStopped != x.reference.mergesStopped || listing.Switches.CollectionStopped != x.reference.collectionStopped {
		x.Fatalf("from version %d to %d, the listing is %v", known.Number, v.Number, listing)
	}
	for id, t := range present {
		if len(model.Pending(t.State)) != len(x.reference.tables[id].pending) {
			x.Fatalf("from version %d to %d, the state is %v", known.Number, v.Number, t.State)
		}
	}
	x.checkTails(v, known.Version, v.Number, present)
	past := pick(x.r, slices.DeleteFunc(slices.Clone(x.numbers), func(n uint64) bool { return !v.Retains(n) })...)
	x.checkTails(v, known.Version, past, node{}.learn(v.Past(past)))
}

func (x *trial) checkTails(v, known *Version, version uint64, n node) {
	want := x.reference.history[version].tables
	if len(n) != len(want) {
		x.Fatalf("from version %d to %d, the node has %d tables, want %d", known.Number, version, len(n), len(want))
	}
	for id, t := range n {
		var parts []*storev1.Part
		for i, summary := range t.Buckets {
			var had Bucket
			if old := known.Tables[id]; old != nil && i < len(old.Buckets) {
				had = old.Buckets[i]
			}
			manifest := x.manifests[fmt.Sprint(id, uint32(i))]
			span := &clusterv1.BucketSpan{Known: had.changed, KnownMoved: had.moved, Wanted: summary.GetVersion()}
			tail := v.Tables[id].Buckets[i].Tail(span, manifest.GetVersion())
			if summary.GetMoved() != v.Tables[id].Buckets[i].moved {
				x.Fatalf("from version %d to %d, the node has not heard that bucket %d has moved", known.Number, version, i)
			}
			start := manifest.GetParts()
			if tail.From == had.changed {
				start = had.Parts
			}
			start = slices.DeleteFunc(slices.Clone(start), func(p *storev1.Part) bool {
				return !model.Visible(p, tail.From) || slices.Contains(tail.Removed, p.Id)
			})
			var sums totals
			for _, p := range slices.Concat(start, tail.Added) {
				p = proto.CloneOf(p)
				p.Location = cmp.Or(tail.Moved[p.Id], p.Location)
				sums.add(p)
				parts = append(parts, p)
			}
			if sums != (totals{summary.GetParts(), summary.GetRows(), summary.GetBytes()}) {
				x.Fatalf("from version %d to %d, bucket %d sums to %v, but its summary is %v", known.Number, version, i, sums, summary)
			}
		}
		x.checkPlaces(parts)
		if got := byID(parts); t.Table.SchemaVersion != want[id].schema || !slices.Equal(got, want[id].parts) {
			x.Fatalf("from version %d to %d, the node has %v with\n%v, want\n%+v", known.Number, version, t.Table, got, want[id])
		}
	}
}
