package catalog

import (
	"fmt"
	"maps"
	"slices"
	"time"

	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Apply makes one new version of edits, each whole or not at all, and takes ownership of them. It returns
// each edit's outcome, and the entry to log, which is nil if nothing changed.
//
// The outcomes hold only once the entry is durable. If that fails, the Catalog must be thrown away.
func (c *Catalog) Apply(edits []*storev1.Edit, now time.Time) ([]*clusterv1.CommitResponse, *storev1.LogEntry) {
	entry := &storev1.LogEntry{Version: c.head.Number + 1, UnixMillis: now.UnixMilli()}
	outcomes := make([]*clusterv1.CommitResponse, len(edits))
	for i, edit := range edits {
		if outcomes[i] = c.settled(edit.Ticket); outcomes[i] != nil {
			continue
		}
		refusal := c.apply(edit, entry, true)
		if refusal != nil {
			// The ticket ends here, or a delayed copy of the request could commit what the client was told had failed.
			edit = &storev1.Edit{Ticket: edit.Ticket, Ops: []*storev1.Op{{Kind: &storev1.Op_Revoke{Revoke: &storev1.Revoke{}}}}}
			c.apply(edit, entry, false)
		}
		entry.Edits = append(entry.Edits, edit)
		switch {
		case refusal != nil:
			outcomes[i] = refused(refusal)
		case Revokes(edit):
			outcomes[i] = c.settled(edit.Ticket)
		default:
			outcomes[i] = committed(entry.Version)
		}
	}
	if len(entry.Edits) == 0 {
		return outcomes, nil
	}
	c.advance(entry)
	return outcomes, entry
}

// Replay applies the log's next entry.
func (c *Catalog) Replay(entry *storev1.LogEntry) error {
	follows := entry.Version - 1
	if entry.RestoredFrom != nil {
		follows = entry.GetRestoredFrom()
	}
	if follows != c.head.Number {
		return fmt.Errorf("the log has a gap: version %d follows %d", entry.Version, c.head.Number)
	}
	for _, edit := range entry.Edits {
		if refusal := c.apply(edit, entry, false); refusal != nil {
			return fmt.Errorf("version %d of the log does not apply: %s", entry.Version, refusal.Message)
		}
	}
	c.advance(entry)
	return nil
}

// RestoreEntry returns the entry with which a cluster carries on after its etcd was lost. It leaps over the
// versions that may have been given out but not archived, and ends every ticket from before.
func (c *Catalog) RestoreEntry(now time.Time) *storev1.LogEntry {
	const leap = 1_000_000_000 // Far more versions than can be made before commits are held back.
	from := c.head.Number
	collect := &storev1.Collect{Horizon: c.head.Horizon, TicketFloor: from + leap}
	return &storev1.LogEntry{
		Version: from + leap, UnixMillis: now.UnixMilli(), RestoredFrom: &from,
		Edits: []*storev1.Edit{{Ops: []*storev1.Op{{Kind: &storev1.Op_Collect{Collect: collect}}}}},
	}
}

// Revokes reports whether an edit only ends its ticket.
func Revokes(edit *storev1.Edit) bool { return len(edit.Ops) == 1 && edit.Ops[0].GetRevoke() != nil }

// settled returns how a ticket has ended, or nil if it is open.
func (c *Catalog) settled(t *storev1.Ticket) *clusterv1.CommitResponse {
	ended, ok := c.tickets[t.GetNonce()]
	switch {
	case t == nil:
		return nil
	case ok && ended.Committed != 0:
		return committed(ended.Committed)
	case ok:
		return refused(refuse(clusterv1.Reason_REASON_REVOKED, "The write was given up"))
	case t.Base < c.floor:
		return refused(refuse(clusterv1.Reason_REASON_EXPIRED, "The write's ticket has expired"))
	}
	return nil
}

// apply changes nothing if it returns a refusal. The log is not held to the limits: it may be older than they are.
func (c *Catalog) apply(edit *storev1.Edit, entry *storev1.LogEntry, limited bool) (refusal *clusterv1.Refusal) {
	s, before, extent := step{Catalog: c, version: entry.Version, millis: entry.UnixMillis, limited: limited, opened: map[string]*Table{}}, c.head, c.extent()
	for i, op := range edit.Ops {
		if refusal = s.do(op); refusal != nil {
			refusal.Step = uint32(i + 1)
			break
		}
	}
	if s.weigh(); refusal == nil && limited {
		refusal = checkGrowth(edit, extent, c.extent())
	}
	if refusal != nil {
		for _, undo := range slices.Backward(s.undo) {
			undo()
		}
		c.head = before
		return refusal
	}
	if s.floor > c.floor {
		c.floor = s.floor
		maps.DeleteFunc(c.tickets, func(_ string, t *storev1.EndedTicket) bool { return t.Ticket.Base < c.floor })
	}
	if edit.Ticket != nil {
		ended := &storev1.EndedTicket{Ticket: edit.Ticket}
		if !Revokes(edit) {
			ended.Committed = entry.Version
		}
		c.tickets[edit.Ticket.Nonce] = ended
	}
	return nil
}

// step is an edit being applied.
type step struct {
	*Catalog
	version uint64
	millis  int64
	limited bool // false for an edit from the log
	floor   uint64
	packs   map[string]bool // those of retained parts, once admit has needed them
	undo    []func()
	// opened has the tables that it may have changed, as they were before; nil for a new one.
	opened map[string]*Table
	// ownRecords says that the head's map of records is the step's own copy.
	ownRecords bool
}

// set stores a value in a map, or deletes its key if the value is zero, in a way that the step can undo.
func set[K, V comparable](s *step, m map[K]V, key K, value V) {
	put := func(v V) {
		var zero V
		if v == zero {
			delete(m, key)
		} else {
			m[key] = v
		}
	}
	old := m[key]
	s.undo = append(s.undo, func() { put(old) })
	put(value)
}

func refuse(reason clusterv1.Reason, format string, args ...any) *clusterv1.Refusal {
	return &clusterv1.Refusal{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func refused(r *clusterv1.Refusal) *clusterv1.CommitResponse {
	return &clusterv1.CommitResponse{Outcome: &clusterv1.CommitResponse_Refused{Refused: r}}
}

func committed(version uint64) *clusterv1.CommitResponse {
	return &clusterv1.CommitResponse{Outcome: &clusterv1.CommitResponse_Committed{Committed: version}}
}
