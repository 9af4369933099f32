package mutate

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/peers"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/compute/internal/write/rewrite"
	"github.com/tidehouse/tidehouse/compute/internal/write/scratch"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// sharedWork is one round of a mutation, which this node shares with its peers if it is large enough.
// The caller's hold is from before head, and keeps what any node reads and uploads for it.
type sharedWork struct {
	runner *Runner
	// ticket adopts the packs of all tasks.
	ticket   *meta.Ticket
	head     *meta.Head
	table    *meta.Table
	mutation *storev1.Mutation
	inputs   rewrite.Inputs

	placement *storev1.Placement
	// peers are the ids of the other nodes that have not failed it so far.
	peers []string
	// askedPeers says that some of them have been given tasks.
	askedPeers bool
}

// run does what the mutation asks to these parts. A part that needs no change is in none of the results.
func (w *sharedWork) run(ctx context.Context, parts []*storev1.Part) (changes []scratch.Change, err error) {
	r := w.runner
	w.placement = r.Meta.Placement.Get()
	if w.inputs.SameOnEveryNode && rewrite.WritesParts(w.table.Def, w.mutation) {
		w.peers = peers.Usable(w.placement, r.Node)
	}
	if r.Rewriter.CanSearch(w.head, w.table, w.mutation) {
		if parts, err = w.search(ctx, parts); err != nil {
			return nil, err
		}
	}
	if changes, err = w.rewrite(ctx, parts); err != nil {
		return nil, err
	}
	return changes, w.checkFunctions(ctx)
}

// search returns those of parts in which the mutation finds a row. Each bucket is searched by its owner.
func (w *sharedWork) search(ctx context.Context, parts []*storev1.Part) ([]*storev1.Part, error) {
	groups := byBucket(parts)
	nodes := w.nodesFor(groups)
	if slices.Contains(w.inputs.Tables, w.table.Def.Id) { // A subquery needs the table whole.
		nodes = nodes[:1]
	}
	var tasks []task
	for node, share := range sharesByOwner(groups, nodes, w.owners()) {
		tasks = append(tasks, task{node, share})
	}
	replies, err := w.dispatch(ctx, nodes, tasks, func(req *clusterv1.MutateRequest) {
		req.Search, req.OnlyTheirBuckets = true, len(nodes) > 1
	})
	if err != nil {
		return nil, err
	}
	found := map[uint64]bool{}
	for _, reply := range replies {
		for _, id := range reply.Found {
			found[id] = true
		}
	}
	return slices.DeleteFunc(parts, func(p *storev1.Part) bool { return !found[p.Id] }), nil
}

// byBucket makes a group of the parts of each bucket, which must come one after another.
func byBucket(parts []*storev1.Part) (groups []group) {
	for i, p := range parts {
		if i == 0 || p.Bucket != parts[i-1].Bucket {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], p)
	}
	return groups
}

// rewrite has the nodes rewrite even shares of parts.
func (w *sharedWork) rewrite(ctx context.Context, parts []*storev1.Part) ([]scratch.Change, error) {
	rewriter := w.runner.Rewriter
	groups := rewriter.Groups(w.table, w.mutation, parts)
	nodes := w.nodesFor(groups)
	var tasks []task
	for node, share := range evenShares(groups, nodes, w.owners()) {
		if len(nodes) == 1 { // As one task, it pins its dictionaries and outside tables once.
			tasks = append(tasks, task{node, share})
			continue
		}
		for _, batch := range rewrite.Batches(share, rewriter.TaskBytes(), w.mutation.Kind == storev1.MutationKind_MUTATION_KIND_OPTIMIZE) {
			tasks = append(tasks, task{node, batch})
		}
	}
	replies, err := w.dispatch(ctx, nodes, tasks, func(*clusterv1.MutateRequest) {})
	if err != nil {
		return nil, err
	}
	return changesIn(replies, parts)
}

// changesIn returns the changes in the replies for some parts.
func changesIn(replies []*clusterv1.MutateResponse, parts []*storev1.Part) (changes []scratch.Change, _ error) {
	unchanged := make(map[uint64]*storev1.Part, len(parts))
	for _, p := range parts {
		unchanged[p.Id] = p
	}
	for _, reply := range replies {
		for _, c := range reply.Changes {
			change := scratch.Change{Results: c.Results}
			for _, id := range c.Sources {
				if unchanged[id] == nil {
					return nil, fmt.Errorf("part %d was rewritten twice, or without being asked for", id)
				}
				change.Sources = append(change.Sources, unchanged[id])
				delete(unchanged, id)
			}
			changes = append(changes, change)
		}
	}
	return changes, nil
}

// nodesFor returns the ids of the nodes that are to share some groups, this one first.
func (w *sharedWork) nodesFor(groups []group) []string {
	nodes := []string{w.runner.Node}
	if len(groups) < 2 || rewrite.BytesOf(slices.Concat(groups...)) < w.runner.Rewriter.SplitMinBytes {
		return nodes
	}
	return append(nodes, w.peers...)
}

func (w *sharedWork) owners() []string {
	return meta.Map(w.placement, w.runner.Node, len(w.table.Buckets)).GetOwners()
}

// task is groups that one node is meant to do in one go.
type task struct {
	node   string
	groups []group
}

// dispatch has nodes do tasks, and returns one reply for each. complete adds to each request what kind of task it is.
func (w *sharedWork) dispatch(
	ctx context.Context, nodes []string, tasks []task, complete func(*clusterv1.MutateRequest),
) ([]*clusterv1.MutateResponse, error) {
	s := peers.NewSchedule(nodes)
	for _, t := range tasks {
		s.Add(t.node, weightOf(t.groups...))
	}
	replies, spare, err := peers.Dispatch(ctx, s, func(ctx context.Context, node string, i int) (*clusterv1.MutateResponse, error) {
		req := &clusterv1.MutateRequest{TableId: w.table.Def.Id, MutationId: w.mutation.Id, Version: w.head.Version}
		for _, g := range tasks[i].groups {
			req.Groups = append(req.Groups, &clusterv1.PartGroup{Parts: g})
		}
		complete(req)
		if node != w.runner.Node {
			return w.askPeer(ctx, node, req)
		}
		return w.runner.perform(ctx, w.head, w.mutation, req, w.runner.Meta.Begin(w.head))
	})
	for _, reply := range slices.Concat(replies, spare) {
		w.ticket.Adopt(reply.GetPacks())
	}
	if len(nodes) > 1 {
		w.peers, w.askedPeers = s.Nodes()[1:], true
	}
	return replies, err
}

// askPeer has another node do a task.
func (w *sharedWork) askPeer(ctx context.Context, node string, req *clusterv1.MutateRequest) (*clusterv1.MutateResponse, error) {
	r := w.runner
	peer, err := r.Peers.Client(meta.Member(w.placement, node))
	if err != nil {
		return nil, err
	}
	if req.Search || w.inputs.ReadsTables {
		req.Accounts = new(w.head.Records.AccountsStamp())
	}
	reply, err := peer.Mutate(ctx, req)
	if err == nil {
		return reply, nil
	}
	code := status.Code(err)
	if !req.Search && code != codes.FailedPrecondition && code != codes.Unimplemented {
		r.Meta.FailedDeletions.Add(1) // A reply that named packs may have been lost. Only a sweep can find those.
	}
	if ctx.Err() == nil && code != codes.Unimplemented {
		r.Log.Warn("another node failed at a task of a mutation, which this one takes over",
			"database", w.table.Def.Database, "table", w.table.Def.Name, "peer", node, "error", err)
	}
	return nil, err
}

// checkFunctions makes the mutation begin again if nodes may have used different bodies for a SQL function. An engine has only one
// body at a time. Each task has had one from head or later, so if that is still the current one, all have had the same.
func (w *sharedWork) checkFunctions(ctx context.Context) error {
	if !w.askedPeers || len(w.inputs.Functions) == 0 {
		return nil
	}
	now, err := w.runner.Meta.Current(ctx)
	if err != nil {
		return err
	}
	for _, name := range w.inputs.Functions {
		if now.Records.FunctionVersion(name) != w.head.Records.FunctionVersion(name) {
			return scope.ErrRace
		}
	}
	return nil
}
