package meta

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// cleanupTimeout bounds a ticket's deleting of its own unused packs. What it leaves, metad's sweep finds.
const cleanupTimeout = 2 * time.Second

// Ticket is an attempt to change the catalog, and the packs uploaded for it. It is for one goroutine at a time.
type Ticket struct {
	// Committed is the version that a successful Commit made.
	Committed uint64

	client *Client
	id     *storev1.Ticket
	made   int
	unused []string // packs that are certainly in no version
}

// Begin opens a ticket for a change that was decided on at head. The caller closes it, and has a Hold from
// before head until then.
func (c *Client) Begin(head *Head) *Ticket {
	return &Ticket{client: c, id: &storev1.Ticket{Base: head.Version, Nonce: layout.NewID()}}
}

// Close deletes the packs that were not committed.
func (t *Ticket) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	for i, name := range t.unused {
		t.unused[i] = layout.Pack(name)
	}
	if t.client.store.Delete(ctx, t.unused...) != nil {
		t.client.FailedDeletions.Add(1)
	}
	t.unused = nil
}

// NextPack names a pack to upload under the ticket.
func (t *Ticket) NextPack() string {
	t.made++
	name := layout.PackName(t.id, t.made)
	t.unused = append(t.unused, name)
	return name
}

// Packs returns the names of the packs that Close would delete.
func (t *Ticket) Packs() []string { return slices.Clone(t.unused) }

// Disown keeps Close from deleting any pack, since another ticket may have adopted them.
func (t *Ticket) Disown() { t.unused = nil }

// Adopt takes over the packs that another ticket has disowned. The caller's Hold is from before that one began.
func (t *Ticket) Adopt(packs []string) { t.unused = append(t.unused, packs...) }

// Commit applies ops atomically, once. An error means that nothing changed, unless its code is
// UnknownStatusOfInsert. Once begun, it carries on even if ctx ends, so as to know which.
//
// After a refusal it may be called again. That is a new ticket to metad, but with the same base, which is
// what keeps the packs from being swept.
func (t *Ticket) Commit(ctx context.Context, ops ...*storev1.Op) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if t.client.outage.Get().length > 0 { // What is not sent into an outage has a known outcome.
		if _, err := t.client.Current(ctx); err != nil {
			return err
		}
	}
	err := t.settle(context.WithoutCancel(ctx), ops)
	t.id = &storev1.Ticket{Base: t.id.Base, Nonce: layout.NewID()}
	if err == nil || cherr.Has(err, cherr.UnknownStatusOfInsert) {
		named := map[string]bool{}
		for _, op := range ops {
			for _, p := range slices.Concat(op.GetAddParts().GetParts(), op.GetSwapParts().GetAdded()) {
				named[p.Location.GetPack()] = true
			}
		}
		t.unused = slices.DeleteFunc(t.unused, func(name string) bool { return named[name] })
	}
	return err
}

// settle sends an edit, and finds out whether it was committed even if the reply is lost.
func (t *Ticket) settle(ctx context.Context, ops []*storev1.Op) error {
	outcome, failure := t.send(ctx, normalCall, ops)
	if u, ok := errors.AsType[unavailable](failure); ok && !u.sent {
		return failure
	}
	if failure != nil {
		// The edit may have arrived, or may yet. Revoking the ticket settles it.
		var err error
		if outcome, err = t.send(ctx, forcedCall, []*storev1.Op{{Kind: &storev1.Op_Revoke{Revoke: &storev1.Revoke{}}}}); err != nil {
			return cherr.New(cherr.UnknownStatusOfInsert, "It is unknown whether the change was committed: %v", failure)
		}
	}
	switch refusal := outcome.GetRefused(); {
	case refusal == nil:
		t.Committed = outcome.GetCommitted()
		return nil
	case failure != nil && refusal.Reason == clusterv1.Reason_REASON_REVOKED:
		return failure
	default:
		code, ok := refusalCodes[refusal.Reason]
		if !ok {
			code = cherr.Aborted
		}
		return refused{refusal.Reason, refusal.Step, refusal.Repeats, cherr.New(code, "%s", refusal.Message)}
	}
}

var refusalCodes = map[clusterv1.Reason]cherr.Code{
	clusterv1.Reason_REASON_INVALID:         cherr.BadArguments,
	clusterv1.Reason_REASON_TOO_OLD:         cherr.BadArguments,
	clusterv1.Reason_REASON_DATABASE_EXISTS: cherr.DatabaseExists,
	clusterv1.Reason_REASON_NO_DATABASE:     cherr.UnknownDatabase,
	clusterv1.Reason_REASON_TABLE_EXISTS:    cherr.TableExists,
	clusterv1.Reason_REASON_NO_TABLE:        cherr.UnknownTable,
	clusterv1.Reason_REASON_NOT_EMPTY:       cherr.TableNotEmpty,

	clusterv1.Reason_REASON_TOO_MANY_TABLES:    cherr.TooManyTables,
	clusterv1.Reason_REASON_TOO_MANY_DATABASES: cherr.TooManyDatabases,
	clusterv1.Reason_REASON_TOO_MANY_MUTATIONS: cherr.TooManyMutations,
	clusterv1.Reason_REASON_TOO_LARGE:          cherr.LimitExceeded,
	// An earlier try of the same call may have committed before its ticket was forgotten.
	clusterv1.Reason_REASON_EXPIRED: cherr.UnknownStatusOfInsert,
}

// refused is metad's refusal of an edit.
type refused struct {
	reason  clusterv1.Reason
	step    uint32
	repeats []*storev1.TableContent
	error
}

func (r refused) Unwrap() error { return r.error }

// Duplicate reports whether a commit was refused because an earlier one had its token or its rows, or had moved its cursors.
func Duplicate(err error) bool {
	var r refused
	return errors.As(err, &r) && r.reason == clusterv1.Reason_REASON_DUPLICATE
}

// RefusedStep returns the index of the step for which a commit was refused, or -1.
func RefusedStep(err error) int {
	var r refused
	errors.As(err, &r)
	return int(r.step) - 1
}

// Conflict reports whether a commit was refused because a part or record that it names has changed.
func Conflict(err error) bool {
	var r refused
	return errors.As(err, &r) && r.reason == clusterv1.Reason_REASON_CONFLICT
}

// Outdated reports whether a commit was refused only because the catalog had moved on, so that the same
// change, worked out anew, may succeed. A refusal whose first reply was lost counts too, as its reason is not known.
func Outdated(err error) bool {
	var r refused
	return errors.As(err, &r) && slices.Contains([]clusterv1.Reason{
		clusterv1.Reason_REASON_NO_TABLE, clusterv1.Reason_REASON_SCHEMA_CHANGED, clusterv1.Reason_REASON_CONFLICT,
		clusterv1.Reason_REASON_BUSY, clusterv1.Reason_REASON_REVOKED,
	}, r.reason)
}

func (t *Ticket) send(ctx context.Context, policy callPolicy, ops []*storev1.Op) (*clusterv1.CommitResponse, error) {
	req := &clusterv1.CommitRequest{Edit: &storev1.Edit{Ticket: t.id, Ops: ops}}
	return callAs(ctx, t.client, policy, clusterv1.MetaServiceClient.Commit, req)
}

// Commit applies ops that upload nothing, as Ticket.Commit does.
func (c *Client) Commit(ctx context.Context, head *Head, ops ...*storev1.Op) error {
	return c.Begin(head).Commit(ctx, ops...)
}
