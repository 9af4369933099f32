package rewrite

import (
	"context"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// CanSearch reports whether a mutation is an UPDATE or DELETE that changes only parts which Search finds.
func (w *Worker) CanSearch(head *meta.Head, t *meta.Table, m *storev1.Mutation) bool {
	if m.Kind != storev1.MutationKind_MUTATION_KIND_MUTATE {
		return false
	}
	condition := parse.Condition(m.Commands.Sql)
	if condition == "" || t.HasColumn("_part") || settingsRewrite(m.Commands, condition) || !w.Functions.Deterministic(condition) {
		return false
	}
	s, err := statementOf(head, t.Def, m.Commands, "")
	return err == nil && s.Caller.AuthorizeRead(head, auth.RouteQuery, t.Def) == nil
}

// settingsRewrite reports whether a statement's settings may change what its condition means. The engine runs a mutation without
// them, but first uses these to put a time zone on literals and to replace subqueries by their values.
func settingsRewrite(commands *storev1.Commands, condition string) bool {
	asked := settings.Values(commands.Params)
	return asked["session_timezone"] != "" && strings.ContainsAny(condition, "'{$") ||
		asked.On("mutations_execute_subqueries_on_initiator")
}

// Search returns those of parts in which an UPDATE or DELETE finds a row. It reads only the conditions' columns, but of all
// the parts that the table has in head, which must include these.
func (w *Worker) Search(
	ctx context.Context, head *meta.Head, def *storev1.Table, commands *storev1.Commands, parts []*storev1.Part,
) ([]*storev1.Part, error) {
	if err := cherr.MissingSecrets(credential.OfCommands(def, commands)); err != nil {
		return nil, err
	}
	sql := "SELECT groupUniqArray(_part) FROM " + sqltext.Name(def.Name) + " WHERE " + parse.Condition(commands.Sql)
	s, err := statementOf(head, def, commands, sql)
	if err != nil {
		return nil, err
	}
	names, err := engine.One(exec.Select[[]string](ctx, w.Runner, head, s))
	if err != nil {
		return nil, err
	}
	found := make(map[string]bool, len(names))
	for _, name := range names {
		found[name] = true
	}
	return slices.DeleteFunc(slices.Clone(parts), func(p *storev1.Part) bool { return !found[model.PartName(p)] }), nil
}
