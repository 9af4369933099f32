package rewrite

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/compute/internal/write/scratch"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// workName is a workspace's table when its commands read the user's table too, which must mean the whole one.
const workName = engine.Prefix + "parts"

// gatherBytes is the size up to which OPTIMIZE leaves one part of each partition, as one server does. A larger
// table keeps a part in each bucket, so that nodes can go on sharing its scans.
const gatherBytes = 8 << 20

// rewrite does what a mutation asks to these parts.
func (w *Worker) rewrite(ctx context.Context, ticket *meta.Ticket, head *meta.Head, def *storev1.Table, m *storev1.Mutation, parts []*storev1.Part) ([]scratch.Change, error) {
	if len(parts) == 0 {
		return nil, nil
	}
	if err := cherr.MissingSecrets(credential.OfCommands(def, m.Commands)); err != nil {
		return nil, err
	}
	switch m.Kind {
	case storev1.MutationKind_MUTATION_KIND_OPTIMIZE:
		return w.optimize(ctx, ticket, head.ByID(def.Id), m, parts)
	case storev1.MutationKind_MUTATION_KIND_MUTATE:
		var err error
		if parts, err = w.matching(ctx, head, def, m.Commands, parts); err != nil {
			return nil, err
		}
	}
	return w.alter(ctx, ticket, head, def, cmp.Or(m.Table, def), m.Commands, parts)
}

func (w *Worker) optimize(ctx context.Context, ticket *meta.Ticket, t *meta.Table, m *storev1.Mutation, parts []*storev1.Part) ([]scratch.Change, error) {
	def := t.Def
	_, _, bytes := t.Totals()
	// Without a bucket key, rows that must meet may be in any bucket.
	mustMeet := strings.Contains(m.Commands.GetSql(), "DEDUPLICATE") || schema.GroupsByTTL(def.Schema)
	together := len(def.BucketKey) == 0 && (mustMeet || bytes <= min(gatherBytes, w.jobBytes()))
	groups := slices.DeleteFunc(byPartition(parts, together), func(g []*storev1.Part) bool {
		return !m.Final && m.Commands.GetSql() == "" && (len(g) == 1 || bytesOf(g) > w.jobBytes())
	})
	if err := w.checkFit(groups); err != nil {
		return nil, err
	}
	var changes []scratch.Change
	for _, runs := range batches(groups, w.jobBytes(), true) {
		more, err := w.merge(ctx, ticket, def, runs, m.Commands)
		if err != nil {
			return nil, err
		}
		changes = append(changes, more...)
	}
	return changes, nil
}

func (w *Worker) checkFit(groups [][]*storev1.Part) error {
	for _, g := range groups {
		if bytes := bytesOf(g); bytes > w.jobBytes() {
			return cherr.New(cherr.NotEnoughSpace, "Partition %s needs %d bytes rewritten at once, but --merge-scratch-bytes allows a job %d", g[0].UserPartition, bytes, w.jobBytes())
		}
	}
	return nil
}

// statementOf returns SQL that runs for the commands' user. Its names may have come to mean other tables since they were given.
func statementOf(head *meta.Head, def *storev1.Table, commands *storev1.Commands, sql string) (s *resolve.Statement, err error) {
	s = &resolve.Statement{Statement: parse.New(sql), Database: def.Database, Params: paramsOf(commands)}
	s.Caller, err = auth.UserAt(head, cmp.Or(commands.GetUser(), auth.Default))
	if model.IsTemporary(def.Database) {
		s.Caller.Temporary = def.Database
	}
	return s, err
}

// matching narrows parts to those in which an UPDATE or DELETE finds a row, reading only the conditions' columns.
func (w *Worker) matching(ctx context.Context, head *meta.Head, def *storev1.Table, commands *storev1.Commands, parts []*storev1.Part) ([]*storev1.Part, error) {
	condition := resolve.Condition(commands.Sql)
	hidden := slices.ContainsFunc(def.Columns, func(c *storev1.Column) bool { return c.Name == "_part" })
	if condition == "" || hidden || settingsRewrite(commands, condition) || !w.Functions.Deterministic(condition) {
		return parts, nil
	}
	s, err := statementOf(head, def, commands, "SELECT groupUniqArray(_part) FROM "+sqltext.Name(def.Name)+" WHERE "+condition)
	if err != nil || s.Caller.Need(auth.Select, def.Database, def.Name) != nil {
		return parts, err
	}
	names, err := engine.One(exec.Select[[]string](ctx, w.Runner, head, s))
	if err != nil {
		return nil, err
	}
	found := make(map[string]bool, len(names))
	for _, name := range names {
		found[name] = true
	}
	return slices.DeleteFunc(parts, func(p *storev1.Part) bool { return !found[model.PartName(p)] }), nil
}

// settingsRewrite reports whether a statement's settings may change what its condition means. The engine runs a mutation without
// them, but first uses these to put a time zone on literals and to replace subqueries by their values.
func settingsRewrite(commands *storev1.Commands, condition string) bool {
	asked := settings.Values(commands.Params)
	return asked["session_timezone"] != "" && strings.ContainsAny(condition, "'{$") ||
		asked.On("mutations_execute_subqueries_on_initiator")
}

// alter takes parts from one definition to another, or to the same, by running commands on them. Any
// tables that the commands read are read at head.
func (w *Worker) alter(ctx context.Context, ticket *meta.Ticket, head *meta.Head, before, after *storev1.Table, commands *storev1.Commands, parts []*storev1.Part) (changes []scratch.Change, err error) {
	rehash := !slices.Equal(before.BucketKey, after.BucketKey) || len(after.BucketKey) > 0 && before.Buckets != after.Buckets
	if commands.GetSql() != "" || rehash {
		if changes, err = w.runCommands(ctx, ticket, head, before, after, commands, parts, rehash); err != nil {
			return nil, err
		}
	}
	if !rehash && before.Buckets != after.Buckets {
		changes = redeal(changes, parts)
	}
	return changes, nil
}

func (w *Worker) runCommands(ctx context.Context, ticket *meta.Ticket, head *meta.Head, before, after *storev1.Table, commands *storev1.Commands, parts []*storev1.Part, rehash bool) (changes []scratch.Change, err error) {
	if err := w.checkFit(singles(parts)); err != nil {
		return nil, err
	}
	s, err := statementOf(head, before, commands, commands.GetSql())
	if err != nil {
		return nil, err
	}
	q, err := resolve.Analyze(s, resolve.CatalogAt(head, w.Views))
	if err != nil {
		return nil, err
	}
	j := job{def: before, name: before.Name, mutation: true}
	if slices.Contains(q.Tables, head.Table(before.Database, before.Name)) {
		j.name = workName
	}
	err = w.Runner.Run(ctx, head, q, exec.Once, func(ctx context.Context, b *exec.Bound) error {
		for _, batch := range batches(singles(parts), w.jobBytes(), false) {
			j.parts = slices.Concat(batch...)
			more, err := w.do(ctx, j, func(ctx context.Context, ws *scratch.Workspace) ([]scratch.Change, error) {
				if req := b.Request(""); req.SQL != "" {
					if err := w.Runner.Expose(ctx, b, ws.Database(), j.name); err != nil {
						return nil, err
					}
					if err := ws.Change(ctx, req.SQL, req.Params, after); err != nil {
						return nil, err
					}
				}
				if rehash {
					return ws.Reinsert(ctx, ticket, after)
				}
				return ws.Collect(ctx, ticket, after)
			})
			if err != nil {
				return err
			}
			changes = append(changes, more...)
		}
		return nil
	})
	return changes, err
}

// redeal has every part dealt to a bucket anew. No data moves for that.
func redeal(changes []scratch.Change, parts []*storev1.Part) []scratch.Change {
	changed := map[*storev1.Part]bool{}
	for _, c := range changes {
		changed[c.Sources[0]] = true
	}
	for _, p := range parts {
		if !changed[p] {
			changes = append(changes, scratch.Change{Sources: []*storev1.Part{p}, Results: []*storev1.Part{proto.CloneOf(p)}})
		}
	}
	for _, c := range changes {
		for _, result := range c.Results {
			result.MinSequence, result.MaxSequence = 0, 0
		}
	}
	return changes
}

// Convert brings an insert's parts, written under an earlier definition, up to a table's present one, as
// if they had been committed before each ALTER in between. They stay in their order.
func (w *Worker) Convert(ctx context.Context, hold *meta.Hold, ticket *meta.Ticket, def *storev1.Table, written uint64, parts []*storev1.Part) ([]*storev1.Part, error) {
	if written >= def.PartsFrom {
		return parts, nil
	}
	if err := cherr.MissingSecrets(credential.OfCommands(def, def.Conversion)); err != nil {
		return nil, err
	}
	head, err := hold.At(ctx, def.PartsFrom-1)
	if err != nil {
		return nil, err
	}
	then, err := hold.At(ctx, def.PartsFrom)
	if err != nil {
		return nil, err
	}
	before, after := head.ByID(def.Id), then.ByID(def.Id)
	if before == nil || after == nil {
		return nil, meta.ErrGone
	}
	if parts, err = w.Convert(ctx, hold, ticket, before.Def, written, parts); err != nil {
		return nil, err
	}
	for i, p := range parts {
		p.MinSequence, p.MaxSequence = uint64(i+1), uint64(i+1) // Only to keep their order; the commit gives the real ones.
	}
	changes, err := w.alter(ctx, ticket, head, before.Def, after.Def, def.Conversion, parts)
	results := map[*storev1.Part][]*storev1.Part{}
	for _, c := range changes {
		results[c.Sources[0]] = c.Results
	}
	var converted []*storev1.Part
	for _, p := range parts {
		if made, changed := results[p]; changed {
			converted = append(converted, made...)
		} else {
			converted = append(converted, p)
		}
	}
	return converted, err
}
