package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// op wraps a message in the step of its type.
func op(m proto.Message) *storev1.Op {
	o := &storev1.Op{}
	for fields, i := o.ProtoReflect().Descriptor().Fields(), 0; i < fields.Len(); i++ {
		if fields.Get(i).Message() == m.ProtoReflect().Descriptor() {
			o.ProtoReflect().Set(fields.Get(i), protoreflect.ValueOfMessage(m.ProtoReflect()))
		}
	}
	return o
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// writer makes an edit from what it sees, which may be out of date.
type writer struct {
	*rand.Rand
	sees     *Version
	versions []uint64 // all up to the one that it sees
	ticket   *storev1.Ticket
}

func (w *writer) id() string { return fmt.Sprintf("%016x%016x", w.Uint64(), w.Uint64()) }

func (w *writer) oneIn(n int) bool { return w.IntN(n) == 0 }

func (w *writer) recent() uint64 { return w.versions[max(0, len(w.versions)-1-w.IntN(40))] }

func (w *writer) database() string { return pick(w.Rand, DefaultDatabase, DefaultDatabase, "a", "b") }

func (w *writer) newTable() *storev1.Table {
	return &storev1.Table{Id: w.id(), Database: w.database(), Name: pick(w.Rand, "t", "u", "v"), Buckets: 1 + w.Uint32N(3)}
}

func (w *writer) table() *Table {
	var live []*Table
	for _, id := range slices.Sorted(maps.Keys(w.sees.Tables)) {
		if t := w.sees.Tables[id]; t.Def != nil {
			live = append(live, t)
		}
	}
	if live == nil {
		return nil
	}
	return pick(w.Rand, live...)
}

func (w *writer) part(buckets uint32) *storev1.Part {
	partition := pick(w.Rand, "p", "q")
	return &storev1.Part{
		Bucket: w.Uint32N(buckets), PartitionId: partition, UserPartitionId: partition, Rows: 1 + w.Uint64N(9), Bytes: 10,
		Location: &storev1.Location{Pack: layout.PackName(w.ticket, w.IntN(2)), Offset: w.Uint64N(1 << 40)},
	}
}

func (w *writer) insert(def *storev1.Table) proto.Message {
	add := &storev1.AddParts{TableId: def.Id, SchemaVersion: def.SchemaVersion, FillBytes: pick(w.Rand, nil, new(uint64(25)))}
	for range 1 + w.IntN(3) {
		add.Parts = append(add.Parts, w.part(def.Buckets))
	}
	return add
}

func (w *writer) edit() *storev1.Edit {
	w.ticket = &storev1.Ticket{Base: w.sees.Number, Nonce: w.id()}
	e := &storev1.Edit{Ticket: w.ticket}
	if w.oneIn(10) {
		return &storev1.Edit{Ops: []*storev1.Op{op(w.collect())}}
	}
	for range pick(w.Rand, 1, 1, 1, 2, 3) {
		for _, m := range w.steps() {
			e.Ops = append(e.Ops, op(m))
		}
	}
	return e
}

func (w *writer) collect() proto.Message {
	c := &storev1.Collect{Horizon: w.recent(), TicketFloor: w.recent(), Settled: pick(w.Rand, nil, new(w.recent()))}
	for _, k := range w.sees.Kept {
		if !w.oneIn(3) {
			c.Kept = append(c.Kept, k)
		}
	}
	if t, version := w.table(), w.recent(); t != nil && w.oneIn(2) {
		c.Kept = append(c.Kept, &storev1.Kept{TableId: pick(w.Rand, "", t.Def.Id, t.Def.Id), First: version, Last: version})
	}
	for _, name := range slices.Sorted(maps.Keys(w.sees.Retired)) {
		if w.oneIn(2) {
			c.Released = append(c.Released, name)
		}
	}
	return c
}

// repack moves the parts of any pack to a new one. It returns nil if there is none.
func (w *writer) repack() *storev1.Edit {
	w.ticket = &storev1.Ticket{Base: w.sees.Number, Nonce: w.id()}
	moves := map[string]*storev1.PackMove{}
	for _, t := range w.sees.Tables {
		for _, b := range t.Buckets {
			for _, p := range b.Parts {
				at := p.Location
				moves[at.Pack] = cmp.Or(moves[at.Pack], &storev1.PackMove{Pack: at.Pack, Parts: map[uint64]*storev1.Location{}})
				moves[at.Pack].Parts[at.Offset] = &storev1.Location{Pack: layout.PackName(w.ticket, 1), Offset: at.Offset + 1}
			}
		}
	}
	if len(moves) == 0 {
		return nil
	}
	move := moves[pick(w.Rand, slices.Sorted(maps.Keys(moves))...)]
	return &storev1.Edit{Ticket: w.ticket, Ops: []*storev1.Op{op(&storev1.Repack{Packs: []*storev1.PackMove{move}})}}
}

func (w *writer) steps() []proto.Message {
	if w.oneIn(20) {
		r := &storev1.Record{Key: pick(w.Rand, "a", "b")}
		if r.Version = w.sees.Records[r.Key].GetVersion(); !w.oneIn(3) {
			r.Kind = &storev1.Record_Function{Function: &storev1.Function{Name: w.id()}}
		}
		return []proto.Message{r}
	}
	t := w.table()
	if t == nil || w.oneIn(12) {
		def := w.newTable()
		if w.oneIn(5) {
			def.Lake = &storev1.Lake{}
			return []proto.Message{def}
		}
		if t == nil || w.oneIn(2) {
			return []proto.Message{def, w.insert(def)}
		}
		source := pick(w.Rand, slices.Sorted(maps.Keys(w.sees.Tables))...) // A dropped one too.
		return []proto.Message{def, &storev1.MoveParts{TableId: source, At: new(w.recent()), Keep: true, TargetId: def.Id}}
	}
	if w.oneIn(12) || t.Def.Lake != nil && w.oneIn(2) {
		return []proto.Message{w.advance(t.Def), w.insert(w.table().Def)}
	}
	if w.oneIn(8) {
		token := &storev1.Token{Hash: []byte(pick(w.Rand, "x", "y", "z")), Partitions: pick(w.Rand, []string{"p"}, []string{"p", "q"})}
		return []proto.Message{&storev1.UseToken{TableId: t.Def.Id, Token: token, Window: 2}, w.insert(t.Def)}
	}
	if w.oneIn(8) {
		return []proto.Message{useOf(t.Def.Id, 3, 0, pick(w.Rand, "p", "q", "p q"), w.IntN(3)), w.insert(t.Def)}
	}
	return []proto.Message{w.step(t, t.Def)}
}

// advance moves a cursor of the set, or the table's own, mostly from where the writer sees it.
func (w *writer) advance(def *storev1.Table) proto.Message {
	move := &storev1.CursorMove{To: w.Int64N(5) - 1, Remove: w.oneIn(8)}
	advance := &storev1.AdvanceCursors{TableId: def.Id, SchemaVersion: def.SchemaVersion, Moves: []*storev1.CursorMove{move}, Seek: w.oneIn(4)}
	if def.Lake != nil || w.oneIn(8) {
		advance.InTable, move.From = true, model.TableCursor(def)
	} else {
		advance.Set, move.Stream, move.Partition = "g", "t", w.Int32N(2)
		for _, c := range w.sees.CursorSets["g"].GetCursors() {
			if c.Partition == move.Partition {
				move.From = &c.Position
			}
		}
	}
	if w.oneIn(5) {
		move.From = pick(w.Rand, nil, new(w.Int64N(5)-1))
	}
	return advance
}

func (w *writer) step(t *Table, def *storev1.Table) proto.Message {
	pending := model.Pending(t.State)
	switch n := w.IntN(100); {
	case n < 3:
		return &storev1.Database{Name: w.database()}
	case n < 4:
		return &storev1.DropDatabase{Name: pick(w.Rand, "a", "b"), IfEmpty: w.oneIn(2)}
	case n < 8:
		return &storev1.DropTable{TableId: def.Id, IfEmpty: w.oneIn(2)}
	case n < 11:
		return w.alter(def)
	case n < 15:
		other := w.table().Def
		if other == def {
			other = w.newTable()
			return &storev1.RenameTables{Renames: []*storev1.Rename{rename(def, other)}}
		}
		return &storev1.RenameTables{Renames: []*storev1.Rename{rename(def, other), rename(other, def)}}
	case n < 30:
		return w.merge(t)
	case n < 42:
		return w.move(t)
	case n < 47:
		return w.begin(def)
	case n < 51:
		return &storev1.SetSwitch{TableId: pick(w.Rand, "", "", def.Id), Collection: w.oneIn(2), Stopped: w.oneIn(4)}
	case n < 54:
		return &storev1.NamedSnapshot{Name: pick(w.Rand, "x", "y"), Version: w.recent()}
	case n < 56:
		return &storev1.DropSnapshot{Name: pick(w.Rand, "x", "y")}
	case n < 58:
		return &storev1.Revoke{}
	case n < 65 && pending != nil:
		state := pick(w.Rand, storev1.MutationState_MUTATION_STATE_CLOSING, storev1.MutationState_MUTATION_STATE_KILLED)
		return &storev1.UpdateMutation{TableId: def.Id, MutationId: pick(w.Rand, pending...).Id, State: state}
	case n < 85 && pending != nil:
		return w.finish(t, pick(w.Rand, pending...))
	case n < 92 && pending != nil:
		return w.begin(def)
	case n < 97 && pending != nil:
		return w.alter(def)
	}
	return w.insert(def)
}

func (w *writer) alter(def *storev1.Table) proto.Message {
	altered := proto.CloneOf(def)
	altered.FedFrom += w.Uint64N(2)
	return &storev1.AlterTable{Table: altered, BesideMutations: w.oneIn(2)}
}

// begin queues a mutation. A new definition has another name and id, which the table must not take.
func (w *writer) begin(def *storev1.Table) proto.Message {
	m := &storev1.Mutation{Id: w.id(), Kind: storev1.MutationKind_MUTATION_KIND_MUTATE}
	switch w.IntN(4) {
	case 0:
		m.Kind, m.Table = storev1.MutationKind_MUTATION_KIND_ALTER, w.newTable()
	case 1:
		m.Kind, m.Table = storev1.MutationKind_MUTATION_KIND_REDEFINE, w.newTable()
		if !w.oneIn(4) {
			m.Table.Buckets = def.Buckets
		}
	}
	return &storev1.BeginMutation{TableId: def.Id, SchemaVersion: def.SchemaVersion, Mutation: m, BehindOthers: !w.oneIn(3)}
}

func rename(def, to *storev1.Table) *storev1.Rename {
	return &storev1.Rename{TableId: def.Id, SchemaVersion: def.SchemaVersion, Database: to.Database, Name: to.Name}
}

// merge takes parts of one bucket and partition, not always adjacent ones.
func (w *writer) merge(t *Table) proto.Message {
	swap, merged := &storev1.SwapParts{TableId: t.Def.Id, SchemaVersion: t.Def.SchemaVersion}, w.part(t.Def.Buckets)
	for _, p := range t.PartsAt(w.sees.Number) {
		if p.Bucket == merged.Bucket && p.PartitionId == merged.PartitionId && !p.Detached && !w.oneIn(5) {
			swap.Removed, swap.Added = append(swap.Removed, p.Id), []*storev1.Part{merged}
			merged.MinSequence, merged.MaxSequence = cmp.Or(merged.MinSequence, p.MinSequence), p.MaxSequence
		}
	}
	return swap
}

func (w *writer) finish(t *Table, m *storev1.Mutation) proto.Message {
	swap := &storev1.SwapParts{TableId: t.Def.Id, MutationId: m.Id, LastSeen: t.lastPart}
	for _, old := range t.PartsAt(w.sees.Number) {
		if w.oneIn(6) || m.Kind == storev1.MutationKind_MUTATION_KIND_REDEFINE {
			continue
		}
		p := w.part(cmp.Or(m.Table.GetBuckets(), t.Def.Buckets))
		if p.Detached = old.Detached; m.Table == nil {
			p.Bucket, p.PartitionId, p.UserPartitionId, p.MinSequence, p.MaxSequence = old.Bucket, old.PartitionId, old.PartitionId, old.MinSequence, old.MaxSequence
		}
		if w.oneIn(3) { // Its bytes stay as they are, though they may have moved since.
			p.Location = old.Location
		}
		swap.Removed, swap.Added = append(swap.Removed, old.Id), append(swap.Added, p)
	}
	return swap
}

func (w *writer) move(t *Table) proto.Message {
	move := &storev1.MoveParts{
		TableId: t.Def.Id, SchemaVersion: t.Def.SchemaVersion, FromDetached: w.oneIn(3), ToDetached: w.oneIn(3), Keep: w.oneIn(5),
		PartitionId: pick(w.Rand, nil, new("p"), new("q")), PartId: pick(w.Rand, nil, nil, new(t.lastPart)),
	}
	if target := pick(w.Rand, nil, t.Def, w.table().Def); target != nil {
		move.TargetId, move.TargetSchemaVersion = target.Id, target.SchemaVersion
	}
	return move
}
