package catalog

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	// endedMutations is how many of a table's mutations are remembered once they have ended.
	endedMutations = 100
	// endedTextBytes is how much is kept of their commands and errors, which nobody can remove to make room.
	endedTextBytes = 10_000
	// pendingMutations is the longest queue.
	pendingMutations = 1000
)

// editState gives a table a state of its own for the step to change. Its mutations are still shared.
func (s *step) editState(t *Table) *storev1.TableState {
	next := &storev1.TableState{Version: s.version, Mutations: slices.Clone(t.State.GetMutations())}
	if t.State != nil {
		next.MergesStopped = t.State.MergesStopped
	}
	t.State = next
	return next
}

func (s *step) beginMutation(op *storev1.BeginMutation) *clusterv1.Refusal {
	t, refusal := s.openAt(op.TableId, op.SchemaVersion)
	if refusal != nil {
		return refusal
	}
	m, pending := proto.CloneOf(op.Mutation), len(model.Pending(t.State))
	alters := m.GetKind() == storev1.MutationKind_MUTATION_KIND_ALTER || m.GetKind() == storev1.MutationKind_MUTATION_KIND_REDEFINE
	switch {
	case m.GetId() == "" || alters != (m.Table != nil):
		return refuse(clusterv1.Reason_REASON_INVALID, "A mutation lacks its id or its definition")
	case m.Kind == storev1.MutationKind_MUTATION_KIND_REDEFINE && !bucketedAlike(m.Table, t.Def):
		return errRebucketed()
	case pending >= pendingMutations:
		return refuse(clusterv1.Reason_REASON_TOO_MANY_MUTATIONS, "Table %s.%s has %d pending mutations, which is the limit", t.Def.Database, t.Def.Name, pending)
	case model.Altering(t.State) || alters && pending > 0 && !op.BehindOthers: // Each was checked against a definition that the other ends.
		return busy(t.Def)
	}
	m.Version, m.UnixMillis, m.LastSequence, m.State = s.version, s.millis, t.lastSequence, storev1.MutationState_MUTATION_STATE_RUNNING
	state := s.editState(t)
	surplus := len(state.Mutations) - pending - endedMutations
	state.Mutations = append(slices.DeleteFunc(state.Mutations, func(old *storev1.Mutation) bool {
		if model.IsPending(old) {
			return false
		}
		surplus--
		return surplus >= 0
	}), m)
	return nil
}

func (s *step) updateMutation(op *storev1.UpdateMutation) *clusterv1.Refusal {
	t, refusal := s.open(op.TableId)
	if refusal != nil {
		return refusal
	}
	if op.State < storev1.MutationState_MUTATION_STATE_CLOSING || op.State == storev1.MutationState_MUTATION_STATE_DONE {
		return refuse(clusterv1.Reason_REASON_INVALID, "A mutation cannot be put in state %s", op.State)
	}
	m := s.moveMutation(t, op.MutationId, op.State)
	if m == nil {
		return conflict("The mutation")
	}
	m.ErrorCode, m.Error = op.ErrorCode, abridged(op.Error)
	return nil
}

func abridged(text string) string {
	if len(text) <= endedTextBytes {
		return text
	}
	return strings.ToValidUTF8(text[:endedTextBytes], "") + "…"
}

// moveMutation puts a pending mutation in another state and returns it, or returns nil if there is none.
func (s *step) moveMutation(t *Table, id string, to storev1.MutationState) *storev1.Mutation {
	state := s.editState(t)
	i := slices.IndexFunc(state.Mutations, func(m *storev1.Mutation) bool { return m.Id == id && model.IsPending(m) })
	if i < 0 {
		return nil
	}
	m := proto.CloneOf(state.Mutations[i])
	if m.State = to; !model.IsPending(m) {
		m.Table, m.Commands, m.Description = nil, nil, abridged(m.Description)
	}
	state.Mutations[i] = m
	return m
}

// finishMutation ends the first pending mutation, and gives the table any definition that it brings. Since
// it began, the table's own can have changed in name only.
func (s *step) finishMutation(t *Table, op *storev1.SwapParts) *clusterv1.Refusal {
	pending := model.Pending(t.State)
	if len(pending) == 0 || pending[0].Id != op.MutationId {
		return conflict("The mutation")
	}
	m := pending[0]
	s.moveMutation(t, m.Id, storev1.MutationState_MUTATION_STATE_DONE)
	if m.Table == nil {
		return nil
	}
	def := proto.CloneOf(m.Table)
	def.Id, def.Database, def.Name, def.FedFrom = t.Def.Id, t.Def.Database, t.Def.Name, t.Def.FedFrom
	def.PartsFrom, def.Conversion = t.Def.PartsFrom, t.Def.Conversion
	if m.Kind == storev1.MutationKind_MUTATION_KIND_ALTER {
		if slices.ContainsFunc(t.PartsAt(s.version), func(p *storev1.Part) bool { return p.Id > op.LastSeen }) {
			return conflict("The set of parts")
		}
		def.PartsFrom, def.Conversion = s.version, m.Commands
	}
	s.undefine(t)
	return s.define(t, def)
}

func (s *step) setSwitch(op *storev1.SetSwitch) *clusterv1.Refusal {
	if op.TableId != "" {
		t, refusal := s.open(op.TableId)
		if refusal == nil {
			s.editState(t).MergesStopped = &op.Stopped
		}
		return refusal
	}
	s.head.Switches, s.head.Listed = proto.CloneOf(s.head.Switches), s.version
	if op.Collection {
		s.head.Switches.CollectionStopped = op.Stopped
		return nil
	}
	s.head.Switches.MergesStopped = op.Stopped
	for id, t := range s.head.Tables {
		if t.State != nil && t.State.MergesStopped != nil {
			s.editState(s.copyOf(id)).MergesStopped = nil
		}
	}
	return nil
}
