package catalog

import (
	"slices"
	"sort"

	"google.golang.org/protobuf/proto"

	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// maxMarks bounds the record of when versions were made. Past it, the older half loses every other mark.
const maxMarks = 100_000

// advance makes an entry's version the head.
func (c *Catalog) advance(entry *storev1.LogEntry) {
	marks := c.head.marks
	mark := &storev1.Mark{Version: entry.Version, UnixMillis: entry.UnixMillis, RestoredFrom: entry.RestoredFrom}
	if len(marks) > 0 {
		mark.UnixMillis = max(mark.UnixMillis, marks[len(marks)-1].UnixMillis)
	}
	if len(marks) >= maxMarks {
		marks = nil
		for i, m := range c.head.marks {
			if i%2 == 0 || i > maxMarks/2 || m.RestoredFrom != nil {
				marks = append(marks, m)
			}
		}
	}
	marks = append(marks, mark)
	c.head.Number, c.head.marks = entry.Version, marks
}

// At returns the version that was current at a time, and false if that is before all that is remembered.
func (v *Version) At(unixMillis int64) (uint64, bool) {
	i := sort.Search(len(v.marks), func(i int) bool { return v.marks[i].UnixMillis > unixMillis })
	if i == 0 {
		return 0, v.Horizon == 0
	}
	return v.marks[i-1].Version, true
}

// Retains reports whether a version can be read.
func (v *Version) Retains(version uint64) bool { return v.RetainsUnder(v.Horizon, version) }

// RetainsUnder reports whether a version could still be read if the horizon were raised to this one.
func (v *Version) RetainsUnder(horizon, version uint64) bool {
	if version < horizon {
		return slices.ContainsFunc(v.retention(horizon).snapshots, func(s *storev1.NamedSnapshot) bool { return s.Version == version })
	}
	i := sort.Search(len(v.marks), func(i int) bool { return v.marks[i].Version > version })
	lost := i < len(v.marks) && v.marks[i].RestoredFrom != nil && version > v.marks[i].GetRestoredFrom()
	return version <= v.Number && !lost
}

// keeps reports whether a run of versions is whole, for one table or without an id for all. Beyond what Retains allows, that is
// what was kept for running work before any of it was collected.
func (v *Version) keeps(tableID string, first, last uint64) bool {
	return v.Retains(first) && (first == last || first >= v.Horizon) || slices.ContainsFunc(v.Kept, func(k *storev1.Kept) bool {
		return k.Whole && (k.TableId == "" || k.TableId == tableID) && k.First <= first && last <= k.Last
	})
}

// DefAt returns the table's definition in a version, or nil. The table may be nil.
func (t *Table) DefAt(version uint64) *storev1.Table {
	if t == nil {
		return nil
	}
	if t.Def != nil && t.Def.SchemaVersion <= version {
		return t.Def
	}
	for _, past := range t.past {
		if past.Table.SchemaVersion <= version && version < past.Until {
			return past.Table
		}
	}
	return nil
}

// LastDef returns the table's definition, or if it was dropped, the last one that is retained.
func (t *Table) LastDef() *storev1.Table {
	if t.Def != nil {
		return t.Def
	}
	return t.past[len(t.past)-1].Table
}

// BeforeDrop returns the last version that held the table most recently dropped under a name.
func (v *Version) BeforeDrop(database, name string) (uint64, bool) {
	var dropped uint64
	for _, t := range v.Tables {
		// Its last definition may have expired while a snapshot keeps an earlier one, which will not do.
		if at := t.State.GetVersion(); t.Def == nil && at > dropped {
			if def := t.DefAt(at - 1); def != nil && nameOf(def) == (tableName{database, name}) {
				dropped = at
			}
		}
	}
	return dropped - 1, dropped > 0 && v.Retains(dropped-1)
}

// Snapshot returns the version that a snapshot keeps, and false if there is none of this name.
func (v *Version) Snapshot(name string) (uint64, bool) {
	if i := v.snapshot(name); i >= 0 {
		return v.Snapshots[i].Version, true
	}
	return 0, false
}

func (s *step) createSnapshot(op *storev1.NamedSnapshot) *clusterv1.Refusal {
	if s.head.snapshot(op.Name) >= 0 {
		return refuse(clusterv1.Reason_REASON_TABLE_EXISTS, "Snapshot %s already exists", op.Name)
	}
	if !s.head.keeps("", op.Version, op.Version) {
		return tooOld(op.Version)
	}
	s.head.Snapshots = append(slices.Clip(s.head.Snapshots), &storev1.NamedSnapshot{Name: op.Name, Version: op.Version, UnixMillis: s.millis})
	s.head.bytes += proto.Size(s.head.Snapshots[len(s.head.Snapshots)-1])
	s.head.Listed = s.version
	return nil
}

// dropSnapshot hides a snapshot. Its version stays until the horizon passes the drop, so that a query that
// began before is safe like any other.
func (s *step) dropSnapshot(name string) *clusterv1.Refusal {
	i := s.head.snapshot(name)
	if i < 0 {
		return refuse(clusterv1.Reason_REASON_NO_TABLE, "Snapshot %s does not exist", name)
	}
	s.head.bytes -= proto.Size(s.head.Snapshots[i])
	s.head.Snapshots = slices.Clone(s.head.Snapshots)
	s.head.Snapshots[i] = proto.CloneOf(s.head.Snapshots[i])
	s.head.Snapshots[i].Dropped, s.head.Listed = s.version, s.version
	return nil
}

func (v *Version) snapshot(name string) int {
	return slices.IndexFunc(v.Snapshots, func(n *storev1.NamedSnapshot) bool { return n.Name == name && n.Dropped == 0 })
}

func tooOld(version uint64) *clusterv1.Refusal {
	return refuse(clusterv1.Reason_REASON_TOO_OLD, "Version %d is not retained", version)
}
