package mutate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Serve does a task of a mutation that another node runs, within this node's limits on rewriting parts.
// The packs in its reply are the other node's to commit or delete. After an error, which is a gRPC status, it has deleted them.
func (r *Runner) Serve(ctx context.Context, req *clusterv1.MutateRequest) (*clusterv1.MutateResponse, error) {
	reply, err := r.serve(ctx, req)
	if err == nil {
		return reply, nil
	}
	if exception, ok := errors.AsType[*cherr.Error](err); ok {
		// Its text may quote the commands, and the other node logs it. If it is the mutation's fault, that node will meet it too.
		err = fmt.Errorf("an exception with code %d", exception.Code)
	}
	return nil, status.Error(codes.FailedPrecondition, err.Error())
}

func (r *Runner) serve(ctx context.Context, req *clusterv1.MutateRequest) (*clusterv1.MutateResponse, error) {
	hold := r.Meta.Hold()
	defer hold.Release()
	current, err := r.Meta.Current(ctx)
	if err != nil {
		return nil, err
	}
	m := firstPending(current.ByID(req.TableId), req.MutationId)
	if m == nil {
		return nil, errors.New("the mutation has ended")
	}
	head := current
	if needsItsVersion(req, current) {
		if head, err = hold.At(ctx, req.Version); err != nil {
			return nil, err
		}
	}
	// An earlier version comes with today's accounts.
	if req.Accounts != nil && req.GetAccounts() != head.Records.AccountsStamp() {
		return nil, errors.New("a user or a role has changed since the mutation began to run")
	}
	hold.Narrow(head) // The other node keeps the tables.
	return r.perform(ctx, head, m, req, r.Meta.Begin(current))
}

// needsItsVersion reports whether a task could give another result at the current version than at its own. If not, it does without
// its own, which costs a copy of the catalog, and can be had only for as long as history is retained.
func needsItsVersion(req *clusterv1.MutateRequest, current *meta.Head) bool {
	return current.Version != req.Version && (req.Accounts != nil || current.ByID(req.TableId).Def.SchemaVersion > req.Version)
}

// perform does a task on this node, be the mutation its own or another's. It closes the ticket, which keeps no pack of the reply.
func (r *Runner) perform(
	ctx context.Context, head *meta.Head, m *storev1.Mutation, req *clusterv1.MutateRequest, ticket *meta.Ticket,
) (*clusterv1.MutateResponse, error) {
	defer ticket.Close()
	def, groups := head.ByID(req.TableId).Def, make([]group, len(req.Groups))
	for i, g := range req.Groups {
		groups[i] = g.Parts
	}
	if req.Search {
		parts := slices.Concat(groups...)
		if req.OnlyTheirBuckets {
			head = head.WithOnlyBuckets(def.Id, bucketsOf(parts))
		}
		found, err := r.Rewriter.Search(ctx, head, def, m.Commands, parts)
		return &clusterv1.MutateResponse{Found: idsOf(found)}, err
	}
	changes, err := r.Rewriter.Mutate(ctx, ticket, head, def, m, groups)
	if err == nil {
		err = context.Cause(ctx) // Nobody would hear of the packs.
	}
	if err != nil {
		return nil, err
	}
	reply := &clusterv1.MutateResponse{Packs: ticket.Packs()}
	for _, c := range changes {
		reply.Changes = append(reply.Changes, &clusterv1.PartChange{Sources: idsOf(c.Sources), Results: c.Results})
	}
	ticket.Disown()
	return reply, nil
}

func bucketsOf(parts []*storev1.Part) map[uint32]bool {
	buckets := map[uint32]bool{}
	for _, p := range parts {
		buckets[p.Bucket] = true
	}
	return buckets
}

func idsOf(parts []*storev1.Part) []uint64 {
	ids := make([]uint64, len(parts))
	for i, p := range parts {
		ids[i] = p.Id
	}
	return ids
}
