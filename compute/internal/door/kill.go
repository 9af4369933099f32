package door

import (
	"context"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/command/systables"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// victim is what a KILL has selected: a row of system.processes, or one of system.mutations.
type victim struct {
	QueryID string `ch:"query_id"`
	User    string `ch:"user"`
	Query   string `ch:"query"`
	Node    string `ch:"node"`

	Database   string `ch:"database"`
	Table      string `ch:"table"`
	MutationID string `ch:"mutation_id"`
	Command    string `ch:"command"`
}

// shown returns what the statement's result says of it.
func (v victim) shown(mutation bool) []string {
	if mutation {
		return []string{v.Database, v.Table, v.MutationID, v.Command}
	}
	return []string{v.QueryID, v.User, v.Query}
}

// kill ends the queries or the pending mutations that a condition over their system table selects.
func (c *call) kill(ctx context.Context) error {
	cur := c.Cursor()
	mutations := cur.Accept("KILL", "MUTATION")
	if !mutations && !cur.Accept("KILL", "QUERY") {
		return parse.ErrUnknownForm
	}
	if parse.SkipCluster(cur); !cur.Accept("WHERE") {
		return parse.ErrUnknownForm
	}
	rest := cur.Find(cur.Pos, cur.Find(cur.Pos, cur.Len(), "SETTINGS"), "FORMAT")
	end, mode := rest, "ASYNC"
	if last := cur.At(end - 1); last.Is("SYNC", "ASYNC", "TEST") && !cur.At(end-2).Is("=", ".") {
		end, mode = end-1, strings.ToUpper(last.Text)
	}
	columns, kill := "query_id String, user String, query String", c.killQueries
	names, from := "query_id, user, query, node", "system.processes WHERE query_id != "+sqltext.Quote(c.Params.Get("query_id"))
	if mutations {
		columns, kill = "database String, table String, mutation_id String, command String", c.killMutations
		names, from = "database, table, mutation_id, command", "system.mutations WHERE NOT is_done"
	}
	// Grants are checked against the rows, so the condition must only choose among them: it may neither close a bracket nor redefine a column.
	if _, err := c.Engine.Format(ctx, c.SQL); err != nil {
		return err
	}
	sql := "SELECT " + names + " FROM " + from
	rows, err := exec.Evaluate[victim](ctx, c.Runner, c.Head, c.WithSQL(sql+" AND ("+names+") IN ("+sql+" AND ("+cur.Slice(cur.Pos, end)+"\n))"))
	if err == nil && len(rows) > 0 && mode != "TEST" {
		err = kill(ctx, rows, mode == "SYNC")
	}
	if err != nil || len(rows) == 0 {
		return c.done(err)
	}
	status := map[string]string{"ASYNC": "waiting", "SYNC": "finished", "TEST": "unknown_status"}[mode]
	var values []string
	for _, row := range rows {
		fields := []string{sqltext.Quote(status)}
		for _, field := range row.shown(mutations) {
			fields = append(fields, sqltext.Quote(field))
		}
		values = append(values, "("+strings.Join(fields, ", ")+")")
	}
	cur.Pos = rest
	return c.answer(ctx, cur, "* FROM values('kill_status String, "+columns+"', "+strings.Join(values, ", ")+")")
}

func (c *call) killQueries(ctx context.Context, rows []victim, wait bool) error {
	byNode := map[string][]string{}
	for _, row := range rows {
		if err := c.Caller.Need(auth.KillQuery, "", ""); err != nil && row.User != c.Client.User {
			return err
		}
		byNode[row.Node] = append(byNode[row.Node], row.QueryID)
	}
	return c.Runner.Kill(ctx, byNode, wait)
}

// killMutations never needs to wait: once the commit is through, they can change nothing.
func (c *call) killMutations(ctx context.Context, rows []victim, _ bool) error {
	if c.readOnly() {
		return c.errReadOnly()
	}
	var ops []*storev1.Op
	for _, row := range rows {
		t, err := c.Table(auth.AlterUpdate|auth.AlterDelete, row.Database, row.Table)
		if err != nil {
			return err
		}
		for _, m := range model.Pending(t.State) {
			if systables.MutationName(m) == row.MutationID {
				kill := &storev1.UpdateMutation{TableId: t.Def.Id, MutationId: m.Id, State: storev1.MutationState_MUTATION_STATE_KILLED}
				ops = append(ops, &storev1.Op{Kind: &storev1.Op_UpdateMutation{UpdateMutation: kill}})
			}
		}
	}
	return c.Meta.Commit(ctx, c.Head, ops...)
}
