package meta

import (
	"errors"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/model"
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
		for hash := range slices.Chunk(t.Content.GetHashes(), model.ContentHashBytes) {
			key := Repeat{t.TableId, string(hash)}
			all[key] = append(all[key], t.Content.Partitions...)
		}
	}
	return all
}

// Covers reports whether a table has had an insert in all of these partitions, of which there is at least one.
func (r Repeats) Covers(insert Repeat, partitions []string) bool {
	had := map[string]bool{}
	for _, id := range r[insert] {
		had[id] = true
	}
	return len(partitions) > 0 && !slices.ContainsFunc(partitions, func(id string) bool { return !had[id] })
}

// NewParts returns those of a table's parts that a single insert may still add, after its step use was refused.
func (r Repeats) NewParts(use *storev1.UseContent, tableID string, parts []*storev1.Part) []*storev1.Part {
	repeated := map[string]bool{}
	for _, t := range use.Tables {
		insert := Repeat{t.TableId, string(t.Content.Hashes)}
		if t.Decisive && r.Covers(insert, t.Content.Partitions) {
			return nil
		}
		if t.TableId == tableID {
			for _, id := range r[insert] {
				repeated[id] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(parts), func(p *storev1.Part) bool { return repeated[p.UserPartitionId] })
}

// NewSteps returns an insert's steps, a UseContent and then AddParts, without the parts that are repeats. It returns none if all are.
func (r Repeats) NewSteps(steps []*storev1.Op) []*storev1.Op {
	refused, use := steps[0].GetUseContent(), &storev1.UseContent{}
	var adds []*storev1.Op
	for _, op := range steps[1:] {
		add := op.GetAddParts()
		add.Parts = r.NewParts(refused, add.TableId, add.Parts)
		if len(add.Parts) == 0 {
			continue
		}
		adds = append(adds, op)
		for _, t := range refused.Tables {
			if t.TableId == add.TableId {
				t = proto.CloneOf(t)
				t.Content.Partitions = UserPartitions(add.Parts)
				use.Tables = append(use.Tables, t)
			}
		}
	}
	if len(adds) == 0 {
		return nil
	}
	return slices.Insert(adds, 0, &storev1.Op{Kind: &storev1.Op_UseContent{UseContent: use}})
}

// UserPartitions returns the ids of the user's partitions that parts are in, each once.
func UserPartitions(parts []*storev1.Part) (ids []string) {
	for _, p := range parts {
		ids = append(ids, p.UserPartitionId)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
