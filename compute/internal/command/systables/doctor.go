package systables

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/observe/doctor"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const doctorColumns = "severity String, check String, cause String, compute_group String, database String, table String, value Float64, " +
	"problem String, advice String"

// findings shows the doctor only what the caller may see in other system tables. Unlike those it does not fail for a
// node that is silent, since that is when it is needed: it says what it could not examine.
func findings(ctx context.Context, r request, add func(...any)) error {
	facts := doctor.Facts{Now: time.Now(), SplitMinBytes: r.SplitMinBytes}
	var samples []*clusterv1.Sample
	var partitions, events []*clusterv1.Consumption
	var errs [4]error
	var asking sync.WaitGroup
	asking.Go(func() {
		samples, errs[0] = r.history(ctx, &clusterv1.HistoryRequest{AfterUnixMillis: facts.Now.Add(-doctor.Window).UnixMilli()})
	})
	asking.Go(func() { facts.Queries, errs[1] = r.statements(ctx, "query_log", true) })
	asking.Go(func() { partitions, errs[2] = r.Peers.Consumers(ctx, &clusterv1.ConsumersRequest{}) })
	asking.Go(func() { events, errs[3] = r.Peers.Consumers(ctx, &clusterv1.ConsumersRequest{Events: true}) })
	asking.Wait()

	facts.Groups = groupFacts(r.Meta.Placement.Get(), samples)
	for _, t := range r.tables(auth.RouteStatistics) {
		table, err := r.tableFacts(ctx, t)
		if err != nil {
			return err
		}
		if model.KindOf(t.Def).IsKafka() {
			table.ConsumersStopped = t.Def.Kafka.Stopped
			table.Partitions, table.Events = ofTable(partitions, t), ofTable(events, t)
		}
		facts.Tables = append(facts.Tables, table)
	}
	found := doctor.Examine(facts)
	if cherr.Has(errs[0], cherr.AccessDenied) {
		errs[0], found = nil, append(found, doctor.Finding{
			Severity: doctor.Note, Check: "unexamined", Cause: "no_grant", Problem: "Caches and load were not examined.",
			Advice: "Ask for SELECT on system.node_history.",
		})
	}
	if err := cmp.Or(errs[:]...); err != nil {
		found = slices.Insert(found, 0, doctor.Finding{
			Severity: doctor.Warning, Check: "unexamined", Cause: "no_answer",
			Problem: "Not every node was examined: " + cherr.From(err).Text,
			Advice:  "See whether `tidehouse status` still lists the node, and whether the others can reach its --peer address.",
		})
	}
	for _, f := range found {
		add(f.Severity, f.Check, f.Cause, f.Group, f.Database, f.Table, f.Value, f.Problem, f.Advice)
	}
	return nil
}

func ofTable(list []*clusterv1.Consumption, t *meta.Table) []*clusterv1.Consumption {
	return slices.DeleteFunc(slices.Clone(list), func(s *clusterv1.Consumption) bool { return s.TableId != t.Def.Id })
}

func groupFacts(p *storev1.Placement, samples []*clusterv1.Sample) (groups []doctor.Group) {
	var names []string
	for _, m := range p.Members {
		names = append(names, model.Group(m))
	}
	slices.SortFunc(names, model.CompareGroups)
	for _, name := range slices.Compact(names) {
		g := doctor.Group{Name: name, Owners: map[int][]string{}}
		for _, m := range model.Steady(slices.DeleteFunc(model.Members(p, name), func(m *storev1.Member) bool { return !model.Ready(m) })) {
			g.Nodes = append(g.Nodes, m.Id)
		}
		for _, m := range p.Maps {
			if model.Group(m) == name {
				g.Owners[len(m.Owners)] = model.Target(m)
			}
		}
		g.Samples = slices.DeleteFunc(slices.Clone(samples), func(s *clusterv1.Sample) bool { return s.Group != name })
		groups = append(groups, g)
	}
	return groups
}

func (r request) tableFacts(ctx context.Context, t *meta.Table) (doctor.Table, error) {
	def := t.Def
	facts := doctor.Table{
		Database: def.Database, Name: def.Name, SortingKey: def.Schema.GetOrderBy(), PartitionKey: def.Schema.GetPartitionBy(),
		BucketKey: strings.Join(def.BucketKey, ", "),
		DelayAt:   schema.Number(def.Schema, "parts_to_delay_insert", 1000), MergesStopped: model.MergesStopped(r.Head.Switches, t.State),
	}
	var crowded []*clusterv1.BucketSummary
	for _, b := range t.Buckets {
		facts.BucketBytes = append(facts.BucketBytes, b.Bytes)
		if b.Parts >= facts.CrowdedAt() {
			crowded = append(crowded, b)
		}
	}
	parts, err := r.Meta.Parts(ctx, def.Id, crowded)
	facts.Crowding = model.Crowding(parts)
	return facts, err
}
