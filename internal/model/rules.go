// Package model reads stored records in the ways that metad and the nodes must agree on.
package model

import (
	"fmt"
	"strings"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// sequenceBits is the low part of a block number. The bucket stands above it, so that the range of a
// merged part never takes in a part of another bucket.
const sequenceBits = 40

// PartName returns the name under which a part is mounted and shown.
func PartName(p *storev1.Part) string {
	base := uint64(p.Bucket) << sequenceBits
	name := fmt.Sprintf("%s_%d_%d_%d", p.PartitionId, base+p.MinSequence, base+p.MaxSequence, p.Level)
	if p.Mutation > 0 {
		name += fmt.Sprintf("_%d", p.Mutation)
	}
	return name
}

// Visible reports whether a part, detached or not, is in a version.
func Visible(p *storev1.Part, version uint64) bool {
	return p.Added <= version && (p.Removed == 0 || version < p.Removed)
}

// InPartition reports whether a part is in the user's partition with this id. For a table without a bucket
// key the engine's own id counts too; the two differ only for nullable keys.
func InPartition(def *storev1.Table, p *storev1.Part, id string) bool {
	return p.UserPartitionId == id || len(def.BucketKey) == 0 && p.PartitionId == id
}

// IsPending reports whether a mutation has yet to end.
func IsPending(m *storev1.Mutation) bool {
	return m.State <= storev1.MutationState_MUTATION_STATE_CLOSING
}

// MutationName returns the name by which users know a mutation.
func MutationName(m *storev1.Mutation) string {
	return fmt.Sprintf("mutation_%d_%.6s", m.Version, m.Id)
}

// Pending returns a table's pending mutations, in the order in which they run.
func Pending(state *storev1.TableState) []*storev1.Mutation {
	var pending []*storev1.Mutation
	for _, m := range state.GetMutations() {
		if IsPending(m) {
			pending = append(pending, m)
		}
	}
	return pending
}

// Altering reports whether a new definition is pending for a table. No mutation can be queued behind that.
func Altering(state *storev1.TableState) bool {
	pending := Pending(state)
	return len(pending) > 0 && pending[len(pending)-1].Table != nil
}

// Closed reports whether a table takes no parts until its ALTER ends.
func Closed(state *storev1.TableState) bool {
	pending := Pending(state)
	return len(pending) > 0 && pending[0].State == storev1.MutationState_MUTATION_STATE_CLOSING
}

// Reserved returns the sequence up to which a table's parts are kept for its pending mutations.
func Reserved(state *storev1.TableState) uint64 {
	pending := Pending(state)
	if len(pending) == 0 {
		return 0
	}
	return pending[len(pending)-1].LastSequence
}

// MergesStopped reports whether an operator has stopped a table's background work.
func MergesStopped(cluster *storev1.Switches, state *storev1.TableState) bool {
	if state != nil && state.MergesStopped != nil {
		return *state.MergesStopped
	}
	return cluster.GetMergesStopped()
}

// TemporaryPrefix starts the name of each session's database of temporary tables.
const TemporaryPrefix = "_th_t_"

// IsTemporary reports whether a database is a session's.
func IsTemporary(database string) bool { return strings.HasPrefix(database, TemporaryPrefix) }

// The table behind system.dead_letter_queue. Its database is hidden like a session's.
const (
	DeadLetterDatabase = TemporaryPrefix + "kafka"
	DeadLetterTable    = "dead_letter_queue"
)

// Crowding returns the most present parts that any partition has in one bucket, apart from detached ones.
func Crowding(parts []*storev1.Part) (most uint64) {
	type place struct {
		bucket    uint32
		partition string
	}
	counts := map[place]uint64{}
	for _, p := range parts {
		if at := (place{p.Bucket, p.PartitionId}); p.Removed == 0 && !p.Detached {
			counts[at]++
			most = max(most, counts[at])
		}
	}
	return most
}
