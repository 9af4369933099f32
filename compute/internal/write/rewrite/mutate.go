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
	"github.com/tidehouse/tidehouse/compute/internal/write/scratch"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// workName names the scratch table when the commands also read the user's table, whose own name must then mean all its rows.
const workName = engine.Prefix + "parts"

// Groups divides the parts that a mutation concerns into the smallest groups that can be rewritten apart from each other.
// It leaves out parts that an OPTIMIZE has no reason to rewrite.
func (w *Worker) Groups(t *meta.Table, m *storev1.Mutation, parts []*storev1.Part) [][]*storev1.Part {
	if m.Kind == storev1.MutationKind_MUTATION_KIND_OPTIMIZE {
		return optimizeGroups(t, m, parts, w.TaskBytes())
	}
	return Singles(parts)
}

// WritesParts reports whether a mutation has the engine rewrite parts. One that does not changes only the catalog.
func WritesParts(def *storev1.Table, m *storev1.Mutation) bool {
	return m.Kind == storev1.MutationKind_MUTATION_KIND_OPTIMIZE || m.Commands.GetSql() != "" || rehashes(def, cmp.Or(m.Table, def))
}

// rehashes reports whether rows must be hashed to buckets anew when a table goes from one definition to another.
func rehashes(before, after *storev1.Table) bool {
	return !slices.Equal(before.BucketKey, after.BucketKey) || len(after.BucketKey) > 0 && before.Buckets != after.Buckets
}

// Mutate does what a mutation asks to any of its Groups. A part that needs no change is in none of the results.
func (w *Worker) Mutate(
	ctx context.Context, ticket *meta.Ticket, head *meta.Head, def *storev1.Table, m *storev1.Mutation, groups [][]*storev1.Part,
) ([]scratch.Change, error) {
	if err := cherr.MissingSecrets(credential.OfCommands(def, m.Commands)); err != nil {
		return nil, err
	}
	if m.Kind == storev1.MutationKind_MUTATION_KIND_OPTIMIZE {
		return w.optimize(ctx, ticket, def, m.Commands, groups)
	}
	return w.alter(ctx, ticket, head, def, cmp.Or(m.Table, def), m.Commands, slices.Concat(groups...))
}

// UserText puts a table's own names in place of those of scratch tables, in the text of an error from rewriting its parts.
func UserText(text string, def *storev1.Table) string {
	return engine.Unmask(strings.ReplaceAll(text, workName, def.Name), nil, def.Database)
}

func (w *Worker) analyze(ctx context.Context, head *meta.Head, def *storev1.Table, commands *storev1.Commands) (*resolve.Query, error) {
	s, err := statementOf(head, def, commands, commands.GetSql())
	if err != nil {
		return nil, err
	}
	return w.Resolver.Analyze(ctx, s, w.Resolver.CatalogAt(head))
}

// checkFit refuses a group of parts that is too large for one task.
func (w *Worker) checkFit(groups [][]*storev1.Part) error {
	for _, g := range groups {
		if bytes := BytesOf(g); bytes > w.TaskBytes() {
			return cherr.New(cherr.NotEnoughSpace,
				"Partition %s needs %d bytes rewritten at once, but --merge-scratch-bytes allows a job %d",
				g[0].UserPartition, bytes, w.TaskBytes())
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

// alter takes parts from one definition to another, or to the same, by running commands on them. Any
// tables that the commands read are read at head.
func (w *Worker) alter(
	ctx context.Context, ticket *meta.Ticket, head *meta.Head, before, after *storev1.Table, commands *storev1.Commands,
	parts []*storev1.Part,
) (changes []scratch.Change, err error) {
	rehash := rehashes(before, after)
	if commands.GetSql() != "" || rehash {
		if changes, err = w.runCommands(ctx, ticket, head, before, after, commands, parts, rehash); err != nil {
			return nil, err
		}
	}
	if !rehash && before.Buckets != after.Buckets {
		changes = reassignBuckets(changes, parts)
	}
	return changes, nil
}

// runCommands runs commands on parts, one task after another. With rehash, their rows are then inserted into the new buckets.
func (w *Worker) runCommands(
	ctx context.Context, ticket *meta.Ticket, head *meta.Head, before, after *storev1.Table, commands *storev1.Commands,
	parts []*storev1.Part, rehash bool,
) (changes []scratch.Change, err error) {
	if err := w.checkFit(Singles(parts)); err != nil {
		return nil, err
	}
	q, err := w.analyze(ctx, head, before, commands)
	if err != nil {
		return nil, err
	}
	t := task{def: before, name: before.Name, mutation: true}
	if slices.Contains(q.Tables, head.Table(before.Database, before.Name)) {
		t.name = workName
	}
	err = w.Runner.RunHere(ctx, head, q, func(ctx context.Context, b *exec.Bound) error {
		for _, batch := range Batches(Singles(parts), w.TaskBytes(), false) {
			t.parts = slices.Concat(batch...)
			more, err := w.do(ctx, t, func(ctx context.Context, ws *scratch.Workspace) ([]scratch.Change, error) {
				if req := b.Request(""); req.SQL != "" {
					if err := w.Runner.Expose(ctx, b, ws.Database(), t.name); err != nil {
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

// reassignBuckets has metad choose a bucket for every part anew, by clearing the sequences. No data moves for that.
func reassignBuckets(changes []scratch.Change, parts []*storev1.Part) []scratch.Change {
	changes = withUnchanged(changes, parts)
	for _, c := range changes {
		for _, result := range c.Results {
			result.MinSequence, result.MaxSequence = 0, 0
		}
	}
	return changes
}

// withUnchanged adds, for each part that is not the source of a change, one that replaces it by a copy of its description.
func withUnchanged(changes []scratch.Change, parts []*storev1.Part) []scratch.Change {
	changed := map[*storev1.Part]bool{}
	for _, c := range changes {
		changed[c.Sources[0]] = true
	}
	for _, p := range parts {
		if !changed[p] {
			changes = append(changes, scratch.Change{Sources: []*storev1.Part{p}, Results: []*storev1.Part{proto.CloneOf(p)}})
		}
	}
	return changes
}
