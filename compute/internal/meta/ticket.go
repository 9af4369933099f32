package meta

import (
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/cherr"
	"github.com/tidehouse/tidehouse/internal/layout"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Ticket is one attempt to change the catalog. It is for one goroutine at a time.
type Ticket struct {
	client *Client
	id     *storev1.Ticket
	packs  int
}

// Begin opens a ticket for a change that was decided on at head. The caller closes it.
func (c *Client) Begin(head *Head) *Ticket {
	t := &Ticket{client: c, id: &storev1.Ticket{Base: head.Version, Nonce: layout.NewID()}}
	c.ticketsMu.Lock()
	defer c.ticketsMu.Unlock()
	c.tickets[t] = struct{}{}
	return t
}

// Close lets a ticket that has not committed expire, and with it what was uploaded.
func (t *Ticket) Close() {
	t.client.ticketsMu.Lock()
	defer t.client.ticketsMu.Unlock()
	delete(t.client.tickets, t)
}

func (c *Client) oldestTicket() *uint64 {
	c.ticketsMu.Lock()
	defer c.ticketsMu.Unlock()
	var oldest *uint64
	for t := range c.tickets {
		if oldest == nil || t.id.Base < *oldest {
			oldest = &t.id.Base
		}
	}
	return oldest
}

// NextPack names a pack to upload under the ticket.
func (t *Ticket) NextPack() string {
	t.packs++
	return layout.PackName(t.id, t.packs)
}

// Commit applies ops atomically, once. An error means that nothing changed, unless its code is
// UnknownStatusOfInsert. Once begun, it carries on even if ctx ends, so as to know which.
func (t *Ticket) Commit(ctx context.Context, ops ...*storev1.Op) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	outcome, failure := t.send(ctx, ops)
	if failure != nil {
		// The edit may have arrived, or may yet. Revoking the ticket settles it.
		var err error
		if outcome, err = t.send(ctx, []*storev1.Op{{Kind: &storev1.Op_Revoke{Revoke: &storev1.Revoke{}}}}); err != nil {
			return cherr.New(cherr.UnknownStatusOfInsert, "It is unknown whether the change was committed: %v", failure)
		}
	}
	switch refusal := outcome.GetRefused(); {
	case refusal == nil:
		return nil
	case failure != nil && refusal.Reason == clusterv1.Reason_REASON_REVOKED:
		return failure
	default:
		code, ok := refusalCodes[refusal.Reason]
		if !ok {
			code = cherr.Aborted
		}
		return cherr.New(code, "%s", refusal.Message)
	}
}

var refusalCodes = map[clusterv1.Reason]cherr.Code{
	clusterv1.Reason_REASON_INVALID:         cherr.BadArguments,
	clusterv1.Reason_REASON_DATABASE_EXISTS: cherr.DatabaseExists,
	clusterv1.Reason_REASON_NO_DATABASE:     cherr.UnknownDatabase,
	clusterv1.Reason_REASON_TABLE_EXISTS:    cherr.TableExists,
	clusterv1.Reason_REASON_NO_TABLE:        cherr.UnknownTable,
	clusterv1.Reason_REASON_NOT_EMPTY:       cherr.TableNotEmpty,
	// An earlier try of the same call may have committed before its ticket was forgotten.
	clusterv1.Reason_REASON_EXPIRED: cherr.UnknownStatusOfInsert,
}

func (t *Ticket) send(ctx context.Context, ops []*storev1.Op) (*clusterv1.CommitResponse, error) {
	return call(ctx, t.client, clusterv1.MetaServiceClient.Commit, &clusterv1.CommitRequest{Edit: &storev1.Edit{Ticket: t.id, Ops: ops}})
}

// Commit applies ops that upload nothing, as Ticket.Commit does.
func (c *Client) Commit(ctx context.Context, head *Head, ops ...*storev1.Op) error {
	t := c.Begin(head)
	defer t.Close()
	return t.Commit(ctx, ops...)
}
