package catalog

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// reference is a catalog that shares and undoes nothing: it copies its whole state for each edit and version.
type reference struct {
	state
	version uint64
	history map[uint64]state
	ended   map[string]uint64 // by nonce, the version that committed it, or 0
}

type state struct {
	databases                        map[string]bool
	tables                           map[string]modelTable
	snapshots                        []modelSnapshot
	records                          map[string]uint64 // their versions
	cursors                          [2]*int64         // those of the one set, by partition
	horizon, settled, floor          uint64
	kept                             []*storev1.Kept
	places                           map[string]place // where each part that has moved now is, by its first place
	retired                          map[string]bool
	mergesStopped, collectionStopped bool
}

type modelSnapshot struct {
	name             string
	version, dropped uint64
}

type modelTable struct {
	database, name                                 string
	schema, partsFrom, fedFrom, sequence, lastPart uint64
	buckets                                        uint32
	parts                                          []modelPart
	pending                                        []modelMutation
	stopped                                        *bool
	tokens                                         []string // each its hash, and then its partitions
	contents                                       []string // likewise
	lake                                           bool     // it can have a cursor, and no parts
	cursor                                         *int64
}

type modelPart struct {
	id, first, last   uint64
	bucket            uint32
	partition, origin string
	rows              uint64
	detached          bool
}

type place struct {
	pack   string
	offset uint64
}

type modelMutation struct {
	id       string
	reserved uint64
	buckets  uint32 // of the definition that it brings, or 0
	rewrites bool   // that definition needs all parts rewritten
	closing  bool
}

func partOf(p *storev1.Part) modelPart {
	return modelPart{p.Id, p.MinSequence, p.MaxSequence, p.Bucket, p.PartitionId, model.Origin(p.Location), p.Rows, p.Detached}
}

func newModel() *reference {
	s := state{
		databases: map[string]bool{DefaultDatabase: true}, tables: map[string]modelTable{}, records: map[string]uint64{},
		places: map[string]place{}, retired: map[string]bool{},
	}
	return &reference{state: s, history: map[uint64]state{0: s.clone()}, ended: map[string]uint64{}}
}

func (s state) clone() state {
	s.databases, s.tables, s.snapshots = maps.Clone(s.databases), maps.Clone(s.tables), slices.Clone(s.snapshots)
	s.records, s.places, s.retired = maps.Clone(s.records), maps.Clone(s.places), maps.Clone(s.retired)
	for id, t := range s.tables {
		t.parts, t.pending, t.tokens = slices.Clone(t.parts), slices.Clone(t.pending), slices.Clone(t.tokens)
		t.contents = slices.Clone(t.contents)
		s.tables[id] = t
	}
	return s
}

func (m *reference) retains(version uint64) bool {
	_, existed := m.history[version]
	return existed && version >= m.horizon || slices.ContainsFunc(m.snapshots, func(s modelSnapshot) bool { return s.version == version })
}

// keeps reports whether a table, or without an id all, is whole in a version.
func (m *reference) keeps(id string, version uint64) bool {
	return m.retains(version) || slices.ContainsFunc(m.kept, func(k *storev1.Kept) bool {
		return k.Whole && k.First == version && (k.TableId == "" || k.TableId == id)
	})
}

// placeOf returns where a part is now.
func (m *reference) placeOf(p modelPart) place {
	if at, moved := m.places[p.origin]; moved {
		return at
	}
	pack, offset, _ := strings.Cut(p.origin, "@")
	n, _ := strconv.ParseUint(offset, 10, 64)
	return place{pack, n}
}

// repack follows a Repack, which the writer makes only from the present version.
func (m *reference) repack(op *storev1.Repack) bool {
	next := map[string]place{}
	for _, s := range m.history {
		for _, t := range s.tables {
			for _, p := range t.parts {
				at := m.placeOf(p)
				if to := op.Packs[0].Parts[at.offset]; at.pack == op.Packs[0].Pack && to != nil {
					next[p.origin] = place{to.Pack, to.Offset}
				}
			}
		}
	}
	maps.Copy(m.places, next)
	m.retired[op.Packs[0].Pack] = true
	return !m.collectionStopped
}

func (m *reference) collect(op *storev1.Collect) {
	if !m.collectionStopped {
		var kept []*storev1.Kept
		for _, k := range op.Kept {
			kept = append(kept, &storev1.Kept{TableId: k.TableId, First: k.First, Whole: m.keeps(k.TableId, k.First)})
		}
		m.horizon, m.kept = max(m.horizon, op.Horizon), kept
		m.settled = max(m.settled, min(m.horizon, *cmp.Or(op.Settled, &m.horizon)))
		maps.DeleteFunc(m.retired, func(name string, _ bool) bool { return slices.Contains(op.Released, name) })
	}
	m.floor = max(m.floor, m.settled, op.TicketFloor)
	m.snapshots = slices.DeleteFunc(m.snapshots, func(s modelSnapshot) bool { return s.dropped != 0 && s.dropped <= m.horizon })
}

// apply returns the version that has committed an edit of the next version, or 0.
func (m *reference) apply(e *storev1.Edit) uint64 {
	if e.Ticket != nil && e.Ticket.Base < m.floor {
		return 0
	}
	if at, ended := m.ended[e.Ticket.GetNonce()]; ended && e.Ticket != nil {
		return at
	}
	before, at := m.clone(), m.version+1
	if Revokes(e) || slices.ContainsFunc(e.Ops, func(op *storev1.Op) bool { return !m.do(op) }) {
		m.state, at = before, 0
	}
	m.ended[e.Ticket.GetNonce()] = at
	return at
}

func (m *reference) advance(version uint64) { m.version, m.history[version] = version, m.clone() }

// change runs f on a table that exists.
func (m *reference) change(id string, f func(t *modelTable) bool) bool {
	t, ok := m.tables[id]
	if ok = ok && f(&t); ok {
		m.tables[id] = t
	}
	return ok
}

func (m *reference) wellNamed() bool {
	names := map[[2]string]bool{}
	for _, t := range m.tables {
		if names[[2]string{t.database, t.name}] = true; !m.databases[t.database] {
			return false
		}
	}
	return len(names) == len(m.tables)
}

func (t *modelTable) add(p modelPart) bool {
	if p.first == 0 {
		t.sequence++
		p.first, p.last = t.sequence, t.sequence
	}
	t.lastPart++
	p.id = t.lastPart
	t.parts = append(t.parts, p)
	return p.bucket < t.buckets && !t.lake
}

func (t *modelTable) empty() bool {
	return !slices.ContainsFunc(t.parts, func(p modelPart) bool { return !p.detached })
}

func (t *modelTable) closed() bool { return len(t.pending) > 0 && t.pending[0].closing }

func (t *modelTable) altering() bool {
	return slices.ContainsFunc(t.pending, func(p modelMutation) bool { return p.buckets != 0 })
}

// moveCursor makes a step's only move, and reports whether it may be made.
func moveCursor(cursor **int64, advance *storev1.AdvanceCursors) bool {
	was, move := *cursor, advance.Moves[0]
	*cursor = new(move.To)
	if move.Remove {
		*cursor = nil
	}
	return advance.Seek || reflect.DeepEqual(was, move.From)
}

func (m *reference) do(op *storev1.Op) bool {
	next := m.version + 1
	switch {
	case op.GetPutRecord() != nil:
		r := op.GetPutRecord()
		was := m.records[r.Key]
		if delete(m.records, r.Key); r.Kind != nil {
			m.records[r.Key] = next
		}
		return was == r.Version
	case op.GetUseToken() != nil:
		use := op.GetUseToken()
		return m.change(use.TableId, func(t *modelTable) bool {
			fresh := !slices.ContainsFunc(t.tokens, func(token string) bool { return token[0] == use.Token.Hash[0] })
			t.tokens = append(t.tokens, string(use.Token.Hash)+strings.Join(use.Token.Partitions, ""))
			t.tokens = t.tokens[max(0, len(t.tokens)-int(use.Window)):]
			return fresh
		})
	case op.GetUseContent() != nil:
		use := op.GetUseContent().Tables[0]
		hash, partitions := strings.TrimSpace(string(use.Content.Hashes)), strings.Join(use.Content.Partitions, "")
		return m.change(use.TableId, func(t *modelTable) bool {
			fresh := !slices.ContainsFunc(t.contents, func(c string) bool { return c[:1] == hash && strings.ContainsAny(c[1:], partitions) })
			t.contents = append(t.contents, hash+partitions)
			t.contents = t.contents[max(0, len(t.contents)-int(use.Window)):]
			return fresh
		})
	case op.GetAdvanceCursors().GetInTable():
		advance := op.GetAdvanceCursors()
		return m.change(advance.TableId, func(t *modelTable) bool {
			was := t.schema
			t.schema = next
			return moveCursor(&t.cursor, advance) && t.lake && was == advance.SchemaVersion && len(t.pending) == 0
		})
	case op.GetAdvanceCursors() != nil:
		advance := op.GetAdvanceCursors()
		return moveCursor(&m.cursors[advance.Moves[0].Partition], advance) && m.tables[advance.TableId].schema == advance.SchemaVersion
	case op.GetCreateDatabase() != nil:
		existed := m.databases[op.GetCreateDatabase().Name]
		m.databases[op.GetCreateDatabase().Name] = true
		return !existed
	case op.GetDropDatabase() != nil:
		drop := op.GetDropDatabase()
		existed := m.databases[drop.Name]
		delete(m.databases, drop.Name)
		maps.DeleteFunc(m.tables, func(_ string, t modelTable) bool { return t.database == drop.Name && (!drop.IfEmpty || t.empty()) })
		return existed && m.wellNamed()
	case op.GetCreateTable() != nil:
		def := op.GetCreateTable()
		m.tables[def.Id] = modelTable{database: def.Database, name: def.Name, buckets: def.Buckets, schema: next, partsFrom: next, lake: def.Lake != nil}
		return m.wellNamed()
	case op.GetDropTable() != nil:
		t, ok := m.tables[op.GetDropTable().TableId]
		delete(m.tables, op.GetDropTable().TableId)
		return ok && (!op.GetDropTable().IfEmpty || t.empty())
	case op.GetAlterTable() != nil:
		def := op.GetAlterTable().Table
		return m.change(def.Id, func(t *modelTable) bool {
			was := t.schema
			t.lake, t.cursor = def.Lake != nil, model.TableCursor(def)
			if t.schema = next; def.FedFrom != t.fedFrom {
				t.fedFrom = next
			}
			free := len(t.pending) == 0 || op.GetAlterTable().BesideMutations && !t.altering()
			return was == def.SchemaVersion && free && t.buckets == def.Buckets
		})
	case op.GetRenameTables() != nil:
		return !slices.ContainsFunc(op.GetRenameTables().Renames, func(r *storev1.Rename) bool {
			return !m.change(r.TableId, func(t *modelTable) bool {
				was := t.schema
				t.database, t.name, t.schema = r.Database, r.Name, next
				return was == r.SchemaVersion
			})
		}) && m.wellNamed()
	case op.GetAddParts() != nil:
		add := op.GetAddParts()
		return m.change(add.TableId, func(t *modelTable) bool {
			return cmp.Or(add.SchemaVersion, next) >= max(t.partsFrom, t.fedFrom) && !t.closed() &&
				!slices.ContainsFunc(add.Parts, func(p *storev1.Part) bool { return !t.add(partOf(p)) })
		})
	case op.GetSwapParts() != nil:
		return m.change(op.GetSwapParts().TableId, func(t *modelTable) bool { return m.swap(t, op.GetSwapParts()) })
	case op.GetMoveParts() != nil:
		return m.move(op.GetMoveParts())
	case op.GetBeginMutation() != nil:
		begin := op.GetBeginMutation()
		return m.change(begin.TableId, func(t *modelTable) bool {
			added := modelMutation{
				id: begin.Mutation.Id, reserved: t.sequence, buckets: begin.Mutation.Table.GetBuckets(),
				rewrites: begin.Mutation.Kind == storev1.MutationKind_MUTATION_KIND_ALTER,
			}
			free := !t.altering() && (added.buckets == 0 || len(t.pending) == 0 || begin.BehindOthers)
			t.pending = append(t.pending, added)
			return t.schema == begin.SchemaVersion && free && (added.buckets == 0 || added.rewrites || added.buckets == t.buckets)
		})
	case op.GetUpdateMutation() != nil:
		update := op.GetUpdateMutation()
		return m.change(update.TableId, func(t *modelTable) bool {
			i := slices.IndexFunc(t.pending, func(p modelMutation) bool { return p.id == update.MutationId })
			if i >= 0 && update.State == storev1.MutationState_MUTATION_STATE_CLOSING {
				t.pending[i].closing = true
			} else if i >= 0 {
				t.pending = slices.Delete(t.pending, i, i+1)
			}
			return i >= 0
		})
	case op.GetSetSwitch() != nil:
		return m.setSwitch(op.GetSetSwitch())
	case op.GetCreateSnapshot() != nil:
		s := op.GetCreateSnapshot()
		ok := m.snapshot(s.Name) < 0 && m.keeps("", s.Version)
		m.snapshots = append(m.snapshots, modelSnapshot{name: s.Name, version: s.Version})
		return ok
	case op.GetDropSnapshot() != nil:
		i := m.snapshot(op.GetDropSnapshot().Name)
		if i >= 0 {
			m.snapshots[i].dropped = next
		}
		return i >= 0
	case op.GetCollect() != nil:
		m.collect(op.GetCollect())
	case op.GetRepack() != nil:
		return m.repack(op.GetRepack())
	}
	return true
}

func (m *reference) snapshot(name string) int {
	return slices.IndexFunc(m.snapshots, func(s modelSnapshot) bool { return s.name == name && s.dropped == 0 })
}

func (m *reference) setSwitch(op *storev1.SetSwitch) bool {
	switch {
	case op.TableId != "":
		return m.change(op.TableId, func(t *modelTable) bool { t.stopped = &op.Stopped; return true })
	case op.Collection:
		m.collectionStopped = op.Stopped
	default:
		m.mergesStopped = op.Stopped
		for id := range m.tables {
			m.change(id, func(t *modelTable) bool { t.stopped = nil; return true })
		}
	}
	return true
}

func (m *reference) swap(t *modelTable, op *storev1.SwapParts) bool {
	var reserved uint64
	if op.MutationId == "" {
		if t.schema != op.SchemaVersion || *cmp.Or(t.stopped, &m.mergesStopped) || t.closed() {
			return false
		}
		for _, p := range t.pending {
			reserved = p.reserved
		}
	} else {
		if len(t.pending) == 0 || t.pending[0].id != op.MutationId {
			return false
		}
		if first := t.pending[0]; first.rewrites {
			if slices.ContainsFunc(t.parts, func(p modelPart) bool { return p.id > op.LastSeen }) {
				return false
			}
			t.buckets, t.schema, t.partsFrom = first.buckets, m.version+1, m.version+1
		} else if first.buckets != 0 {
			t.schema = m.version + 1
		}
		if t.pending[0].buckets != 0 { // The writer's mutations bring definitions of plain tables.
			t.lake, t.cursor = false, nil
		}
		t.pending = t.pending[1:]
	}
	left := len(t.parts) - len(op.Removed)
	t.parts = slices.DeleteFunc(t.parts, func(p modelPart) bool { return slices.Contains(op.Removed, p.id) && p.first > reserved })
	if len(t.parts) != left || slices.ContainsFunc(op.Added, func(p *storev1.Part) bool { return !t.add(partOf(p)) }) {
		return false
	}
	return !slices.ContainsFunc(t.parts, func(a modelPart) bool {
		return a.bucket >= t.buckets || slices.ContainsFunc(t.parts, func(b modelPart) bool {
			return a.id != b.id && !a.detached && !b.detached && a.bucket == b.bucket && a.partition == b.partition && a.first <= b.last && b.first <= a.last
		})
	})
}

func (m *reference) move(op *storev1.MoveParts) bool {
	source, ok := m.tables[op.TableId]
	if ok = ok && source.schema == op.SchemaVersion; op.At != nil {
		source, ok = m.history[op.GetAt()].tables[op.TableId]
		ok = ok && m.keeps(op.TableId, op.GetAt())
	}
	var taken, left []modelPart
	for _, p := range source.parts {
		if p.detached == op.FromDetached && (op.PartId == nil || p.id == op.GetPartId()) && (op.PartitionId == nil || p.partition == op.GetPartitionId()) {
			taken = append(taken, p)
		} else {
			left = append(left, p)
		}
	}
	if !ok || op.PartId != nil && taken == nil {
		return false
	}
	if !op.Keep {
		m.change(op.TableId, func(t *modelTable) bool {
			for i := 0; !op.FromDetached && op.PartId == nil && i < len(t.tokens); i++ {
				if t.tokens[i] = strings.ReplaceAll(t.tokens[i], op.GetPartitionId(), ""); op.PartitionId == nil {
					t.tokens[i] = ""
				}
			}
			for i := 0; !op.FromDetached && i < len(t.contents); i++ {
				switch {
				case op.PartId != nil && len(taken) > 0:
					t.contents[i] = strings.ReplaceAll(t.contents[i], taken[0].partition, "")
				case op.PartitionId != nil:
					t.contents[i] = strings.ReplaceAll(t.contents[i], op.GetPartitionId(), "")
				default:
					t.contents[i] = ""
				}
			}
			t.contents = slices.DeleteFunc(t.contents, func(c string) bool { return len(c) < 2 })
			t.parts, t.tokens = left, slices.DeleteFunc(t.tokens, func(token string) bool { return len(token) < 2 })
			return true
		})
	}
	slices.SortFunc(taken, func(a, b modelPart) int {
		return cmp.Or(cmp.Compare(a.first, b.first), cmp.Compare(a.bucket, b.bucket), cmp.Compare(a.id, b.id))
	})
	return op.TargetId == "" || m.change(op.TargetId, func(t *modelTable) bool {
		for _, p := range taken {
			if p.bucket, p.detached = p.bucket%t.buckets, op.ToDetached; !op.ToDetached || op.TargetId != op.TableId {
				p.first = 0
			}
			if !t.add(p) {
				return false
			}
		}
		return t.schema == cmp.Or(op.TargetSchemaVersion, m.version+1) && !t.closed()
	})
}
