package catalog

import (
	"cmp"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// add gives a table a copy of a part. One without a sequence gets the next, and if fill is set, a bucket.
// The choice of bucket is written back to the edit, so that replaying the log does not depend on how it was made.
func (s *step) add(t *Table, p *storev1.Part, fill *uint64, why storev1.Cause) *clusterv1.Refusal {
	if p.MinSequence == 0 && fill != nil {
		p.Bucket = deal(t.Buckets[:t.Def.Buckets], *fill, p.Bytes)
	}
	if !model.KindOf(t.Def).Stores() {
		return refuse(clusterv1.Reason_REASON_INVALID, "Table %s.%s holds no data of its own", t.Def.Database, t.Def.Name)
	}
	if p.Bucket >= t.Def.Buckets || p.PartitionId == "" || p.MinSequence > p.MaxSequence || p.MaxSequence > t.lastSequence {
		return refuse(clusterv1.Reason_REASON_INVALID, "A part lacks its bucket, partition or sequence")
	}
	p = proto.CloneOf(p)
	if p.MinSequence == 0 {
		t.lastSequence++
		p.MinSequence, p.MaxSequence, p.Mutation = t.lastSequence, t.lastSequence, 0
	}
	t.lastPart++
	p.Id, p.Added, p.Removed, p.SchemaVersion = t.lastPart, s.version, 0, cmp.Or(p.SchemaVersion, t.Def.SchemaVersion)
	p.AddedBy, p.RemovedBy = why, storev1.Cause_CAUSE_UNSPECIFIED
	b := &t.Buckets[p.Bucket]
	// Appending in place is safe: published versions never look past their own length.
	b.Parts, b.Revision, b.changed = append(b.Parts, p), s.version, s.version
	b.add(p)
	return nil
}

// admit is add for a part that the edit describes. It refuses one whose pack may have been swept or is retired, which makes
// deleting safe at any delay.
//
// It cannot tell a new pack from one that was collected before its base was settled. So a writer must commit all that it wants
// of a pack in one edit, and may name a committed part again only in a swap that removes it, which gives it its present place.
func (s *step) admit(t *Table, p *storev1.Part, fill *uint64, why storev1.Cause) *clusterv1.Refusal {
	name := p.Location.GetPack()
	kind, base := layout.Parse(layout.Pack(name))
	if kind != layout.OfPack {
		return refuse(clusterv1.Reason_REASON_INVALID, "A part is not in a pack")
	}
	if s.head.Retired[name] != nil {
		return conflict("A part's place")
	}
	if base < s.head.Settled {
		if s.packs == nil {
			s.packs = s.head.Packs()
		}
		if !s.packs[name] {
			return refuse(clusterv1.Reason_REASON_TOO_OLD, "Pack %s is not retained", name)
		}
	}
	return s.add(t, p, fill, why)
}

// deal chooses a bucket for a part of so many bytes. Small parts fill one bucket after the other, so that they can be merged. Once all
// are full, and always for a part that is large by itself, it is the smallest bucket, so that the nodes get even shares.
func deal(buckets []Bucket, fill, bytes uint64) uint32 {
	const largeParts = 16 // So many of the smallest such parts would fill a bucket.
	smallest := 0
	for i, b := range buckets {
		if b.bytes < fill && bytes < fill/largeParts {
			return uint32(i)
		}
		if b.bytes < buckets[smallest].bytes {
			smallest = i
		}
	}
	return uint32(smallest)
}

// remove ends the present parts that match, and returns them. None with an id below lowest may match.
func (s *step) remove(t *Table, why storev1.Cause, lowest uint64, match func(*storev1.Part) bool) []*storev1.Part {
	var removed []*storev1.Part
	for i := range t.Buckets {
		b, shared := &t.Buckets[i], true
		j, _ := slices.BinarySearchFunc(b.Parts, lowest, func(p *storev1.Part, id uint64) int { return cmp.Compare(p.Id, id) })
		for ; j < len(b.Parts); j++ {
			p := b.Parts[j]
			if p.Removed != 0 || !match(p) {
				continue
			}
			if shared {
				b.Parts, shared = slices.Clone(b.Parts), false
			}
			b.Parts[j] = proto.CloneOf(p)
			b.Parts[j].Removed, b.Parts[j].RemovedBy, b.Revision, b.changed = s.version, why, s.version, s.version
			b.subtract(p)
			removed = append(removed, p)
		}
	}
	return removed
}

// PartsAt returns the table's parts in a version, detached ones too, in the order of their sequences.
func (t *Table) PartsAt(version uint64) []*storev1.Part {
	var parts []*storev1.Part
	for _, b := range t.Buckets {
		for _, p := range b.Parts {
			if model.Visible(p, version) {
				parts = append(parts, p)
			}
		}
	}
	slices.SortStableFunc(parts, func(a, b *storev1.Part) int { return cmp.Compare(a.MinSequence, b.MinSequence) })
	return parts
}

func (s *step) addParts(op *storev1.AddParts) *clusterv1.Refusal {
	t, refusal := s.open(op.TableId)
	if refusal != nil {
		return refusal
	}
	written := cmp.Or(op.SchemaVersion, s.version) // 0: the edit itself has made the table.
	if written < max(t.Def.PartsFrom, t.Def.FedFrom) || model.Closed(t.State) {
		return altered(t.Def)
	}
	for _, p := range op.Parts {
		p.SchemaVersion, p.MinSequence, p.MaxSequence = written, 0, 0
		if refusal := s.admit(t, p, op.FillBytes, storev1.Cause_CAUSE_INSERT); refusal != nil {
			return refusal
		}
	}
	op.FillBytes = nil
	return nil
}

func (s *step) swapParts(op *storev1.SwapParts) *clusterv1.Refusal {
	t, refusal := s.open(op.TableId)
	if refusal != nil {
		return refusal
	}
	ids, lowest := map[uint64]bool{}, uint64(math.MaxUint64)
	for _, id := range op.Removed {
		ids[id], lowest = true, min(lowest, id)
	}
	why := t.causeOf(op, ids)
	switch {
	case op.MutationId != "":
		refusal = s.finishMutation(t, op)
	case t.Def.SchemaVersion != op.SchemaVersion:
		refusal = altered(t.Def)
	case model.MergesStopped(s.head.Switches, t.State) || model.Closed(t.State):
		refusal = busy(t.Def)
	}
	if refusal != nil {
		return refusal
	}
	removed := s.remove(t, why, lowest, func(p *storev1.Part) bool { return ids[p.Id] })
	if len(removed) != len(op.Removed) {
		return conflict("A part")
	}
	reserved := model.Reserved(t.State)
	if op.MutationId == "" && slices.ContainsFunc(removed, func(p *storev1.Part) bool { return p.MinSequence <= reserved }) {
		return busy(t.Def)
	}
	followMoves(op.Added, removed)
	touched, partitions, earliest := map[uint32]bool{}, map[string]bool{}, uint64(math.MaxUint64)
	for _, p := range op.Added {
		if refusal := s.admit(t, p, op.FillBytes, why); refusal != nil {
			return refusal
		}
		touched[p.Bucket], partitions[p.PartitionId], earliest = true, true, min(earliest, p.MinSequence)
	}
	op.FillBytes = nil
	for i, b := range t.Buckets {
		// Nodes see no bucket past the table's count, so not even a detached part may stay in one.
		stranded := i >= int(t.Def.Buckets) && slices.ContainsFunc(b.Parts, func(p *storev1.Part) bool { return p.Removed == 0 })
		if stranded || touched[uint32(i)] && b.overlaps(partitions, earliest) {
			return conflict("A neighbouring part")
		}
	}
	return nil
}

// overlaps reports whether two parts of one of these partitions share a sequence, from earliest on. The engine would hide one of them.
func (b Bucket) overlaps(partitions map[string]bool, earliest uint64) bool {
	var parts []*storev1.Part
	for _, p := range b.Parts {
		if p.MaxSequence >= earliest && p.Removed == 0 && !p.Detached && partitions[p.PartitionId] {
			parts = append(parts, p)
		}
	}
	slices.SortFunc(parts, func(a, b *storev1.Part) int {
		return cmp.Or(cmp.Compare(a.PartitionId, b.PartitionId), cmp.Compare(a.MinSequence, b.MinSequence))
	})
	for i := 1; i < len(parts); i++ {
		if parts[i].PartitionId == parts[i-1].PartitionId && parts[i].MinSequence <= parts[i-1].MaxSequence {
			return true
		}
	}
	return false
}

func (s *step) moveParts(op *storev1.MoveParts) *clusterv1.Refusal {
	def, parts, refusal := s.takeParts(op)
	if refusal != nil || op.TargetId == "" {
		return refusal
	}
	target, refusal := s.openAt(op.TargetId, op.TargetSchemaVersion)
	if refusal != nil {
		return refusal
	}
	if model.Closed(target.State) {
		return busy(target.Def)
	}
	keyed := len(target.Def.BucketKey) > 0
	if !slices.Equal(def.BucketKey, target.Def.BucketKey) || keyed && def.Buckets != target.Def.Buckets {
		return refuse(clusterv1.Reason_REASON_INVALID, "Tables %s and %s are not bucketed alike", def.Name, target.Def.Name)
	}
	sameMerging := def.Schema.GetEngine() == target.Def.Schema.GetEngine() && slices.Equal(def.Schema.GetEngineArgs(), target.Def.Schema.GetEngineArgs())
	for _, p := range parts {
		p = proto.CloneOf(p)
		p.Bucket, p.Detached = p.Bucket%target.Def.Buckets, op.ToDetached
		if !op.ToDetached || op.TargetId != op.TableId { // A part that is set aside keeps its name.
			p.MinSequence, p.MaxSequence = 0, 0
		}
		if !sameMerging {
			p.Level = 0 // FINAL must not take it to be free of duplicates.
		}
		if refusal := s.add(target, p, nil, storev1.Cause_CAUSE_INSERT); refusal != nil {
			return refusal
		}
	}
	return nil
}

// changedSince reports whether anything but a merge may have added or removed a matching part after a version.
func (t *Table) changedSince(version uint64, match func(*storev1.Part) bool) bool {
	changed := func(p *storev1.Part) bool {
		added := p.Added > version && p.AddedBy != storev1.Cause_CAUSE_MERGE
		removed := p.Removed > version && p.RemovedBy != storev1.Cause_CAUSE_MERGE
		return (added || removed) && match(p)
	}
	return slices.ContainsFunc(t.Buckets, func(b Bucket) bool { return b.forgotten > version || slices.ContainsFunc(b.Parts, changed) })
}

// takeParts returns the parts that a MoveParts selects, with their table's definition, and removes them unless they are to be kept.
func (s *step) takeParts(op *storev1.MoveParts) (*storev1.Table, []*storev1.Part, *clusterv1.Refusal) {
	at, t := s.version, s.head.Tables[op.TableId]
	if op.At == nil {
		var refusal *clusterv1.Refusal
		if t, refusal = s.openAt(op.TableId, op.SchemaVersion); refusal != nil {
			return nil, nil, refusal
		}
	} else if at = op.GetAt(); !op.Keep || !s.head.keeps(op.TableId, at, at) || t.DefAt(at) == nil {
		return nil, nil, tooOld(at)
	}
	def := t.DefAt(at)
	match := func(p *storev1.Part) bool {
		return p.Detached == op.FromDetached && (op.PartId == nil || p.Id == op.GetPartId()) &&
			(op.PartitionId == nil || model.InPartition(def, p, op.GetPartitionId()))
	}
	parts := slices.DeleteFunc(t.PartsAt(at), func(p *storev1.Part) bool { return !match(p) })
	if op.PartId != nil && len(parts) == 0 {
		return nil, nil, conflict("The part")
	}
	if op.UnchangedSince != nil && t.changedSince(op.GetUnchangedSince(), match) {
		return nil, nil, conflict("The partition")
	}
	if !op.Keep {
		s.remove(t, storev1.Cause_CAUSE_DROP, 0, match)
	}
	if !op.Keep && !op.FromDetached {
		s.forgetContents(t, op, parts)
	}
	if !op.Keep && !op.FromDetached && op.PartId == nil {
		t.forgetTokens(op.PartitionId)
	}
	return def, parts, nil
}
