package meta

import (
	"errors"
	"slices"

	"github.com/tidehouse/tidehouse/internal/rules"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Repeats says where tables already have the rows of inserts: for each, the ids of those partitions.
type Repeats map[Repeat][]string

// Repeat is an insert's hash in a table.
type Repeat struct{ TableID, Hash string }

// RepeatsOf returns what a commit was refused for, if that was a UseContent step.
func RepeatsOf(err error) Repeats {
	var r refused
	if !errors.As(err, &r) || len(r.repeats) == 0 {
		return nil
	}
	all := Repeats{}
	for _, t := range r.repeats {
		for hash := range slices.Chunk(t.Content.GetHashes(), rules.ContentHashBytes) {
			key := Repeat{t.TableId, string(hash)}
			all[key] = append(all[key], t.Content.Partitions...)
		}
	}
	return all
}

// NewParts returns those of a table's parts that are not repeats, if the commit was of a single insert.
func (r Repeats) NewParts(tableID string, parts []*storev1.Part) []*storev1.Part {
	repeated := map[string]bool{}
	for key, partitions := range r {
		for _, id := range partitions {
			repeated[id] = repeated[id] || key.TableID == tableID
		}
	}
	return slices.DeleteFunc(slices.Clone(parts), func(p *storev1.Part) bool { return repeated[p.UserPartitionId] })
}

// NewSteps is NewParts for an insert's steps: a UseContent, and then AddParts. It returns none if no part is new.
func (r Repeats) NewSteps(steps []*storev1.Op) []*storev1.Op {
	use, left := &storev1.UseContent{}, []*storev1.Op{nil}
	for _, op := range steps[1:] {
		add := op.GetAddParts()
		if add.Parts = r.NewParts(add.TableId, add.Parts); len(add.Parts) == 0 {
			continue
		}
		for _, t := range steps[0].GetUseContent().Tables {
			if t.TableId == add.TableId {
				t.Content.Partitions, use.Tables = UserPartitions(add.Parts), append(use.Tables, t)
			}
		}
		left = append(left, op)
	}
	if left[0] = (&storev1.Op{Kind: &storev1.Op_UseContent{UseContent: use}}); len(left) == 1 {
		return nil
	}
	return left
}

// UserPartitions returns the ids of the user's partitions that parts are in, each once.
func UserPartitions(parts []*storev1.Part) (ids []string) {
	for _, p := range parts {
		ids = append(ids, p.UserPartitionId)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
