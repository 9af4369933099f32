// Package system runs the statements by which operators steer a cluster: SYSTEM and KILL.
package system

import (
	"context"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/peers"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Killer runs KILL QUERY and KILL MUTATION.
type Killer struct {
	Engine *engine.Engine
	Meta   *meta.Client
	Runner *exec.Runner
	Peers  *peers.Cluster
}

// killStatement is a KILL, read.
type killStatement struct {
	mutations bool
	condition string
	// mode is SYNC, ASYNC or TEST.
	mode string
}

// killStatuses has what a KILL's result says of each row, by the statement's mode.
var killStatuses = map[string]string{"ASYNC": "waiting", "SYNC": "finished", "TEST": "unknown_status"}

// readKill leaves the cursor at the statement's SETTINGS or FORMAT.
func readKill(cur *sqltext.Cursor) (k killStatement, ok bool) {
	k.mutations = cur.Accept("KILL", "MUTATION")
	if !k.mutations && !cur.Accept("KILL", "QUERY") {
		return k, false
	}
	parse.SkipCluster(cur)
	if !cur.Accept("WHERE") {
		return k, false
	}
	rest := cur.Find(cur.Pos, cur.Find(cur.Pos, cur.Len(), "SETTINGS"), "FORMAT")
	end := rest
	k.mode = "ASYNC"
	if last := cur.At(end - 1); last.Is("SYNC", "ASYNC", "TEST") && !cur.At(end-2).Is("=", ".") {
		end, k.mode = end-1, strings.ToUpper(last.Text)
	}
	k.condition, cur.Pos = cur.Slice(cur.Pos, end), rest
	return k, true
}

// selection returns a query for the rows of a system table that the condition chooses. Grants are checked against those rows,
// so the condition stands in a subquery, where it cannot redefine a column.
func (k killStatement) selection(columns, from string) string {
	rows := "SELECT " + columns + " FROM " + from
	return rows + " AND (" + columns + ") IN (" + rows + " AND (" + k.condition + "\n))"
}

// Kill ends the queries or the pending mutations that a condition over their system table selects.
func (h Killer) Kill(ctx context.Context, req command.Request) (command.Result, error) {
	cur := req.Cursor()
	k, ok := readKill(cur)
	if !ok {
		return command.Result{}, parse.ErrUnknownForm
	}
	// A condition that the engine can read cannot close the bracket that it is put in.
	if _, err := h.Engine.Format(ctx, req.SQL); err != nil {
		return command.Result{}, err
	}
	columns, kill := "query_id String, user String, query String", h.killQueries
	if k.mutations {
		columns, kill = "database String, table String, mutation_id String, command String", h.killMutations
	}
	rows, err := kill(ctx, req, k)
	if err != nil || len(rows) == 0 {
		return command.Result{}, err
	}
	values := make([]string, len(rows))
	for i, row := range rows {
		values[i] = "(" + sqltext.Quote(killStatuses[k.mode])
		for _, field := range row {
			values[i] += ", " + sqltext.Quote(field)
		}
		values[i] += ")"
	}
	return req.AnswerWith(cur, "* FROM values('kill_status String, "+columns+"', "+strings.Join(values, ", ")+")")
}

// process is a row of system.processes.
type process struct {
	QueryID string `ch:"query_id"`
	User    string `ch:"user"`
	Query   string `ch:"query"`
	Node    string `ch:"node"`
}

// killQueries returns the fields that the statement's result has for each query.
func (h Killer) killQueries(ctx context.Context, req command.Request, k killStatement) (shown [][]string, err error) {
	sql := k.selection("query_id, user, query, node", "system.processes WHERE query_id != "+sqltext.Quote(req.Params.Get("query_id")))
	rows, err := exec.Evaluate[process](ctx, h.Runner, req.Head, req.WithSQL(sql))
	for _, row := range rows {
		shown = append(shown, []string{row.QueryID, row.User, row.Query})
	}
	if err != nil || len(rows) == 0 || k.mode == "TEST" {
		return shown, err
	}
	byNode, err := queriesByNode(req.Scope, rows)
	if err != nil {
		return nil, err
	}
	return shown, h.Peers.Kill(ctx, byNode, k.mode == "SYNC")
}

// queriesByNode returns the ids of queries, if the user may kill them all. Its own need no grant.
func queriesByNode(s scope.Scope, rows []process) (map[string][]string, error) {
	byNode := map[string][]string{}
	for _, row := range rows {
		if err := s.Caller.Need(auth.KillQuery, "", ""); err != nil && row.User != s.Caller.User() {
			return nil, err
		}
		byNode[row.Node] = append(byNode[row.Node], row.QueryID)
	}
	return byNode, nil
}

// mutation is a row of system.mutations.
type mutation struct {
	Database string `ch:"database"`
	Table    string `ch:"table"`
	ID       string `ch:"mutation_id"`
	Command  string `ch:"command"`
}

// killMutations returns the fields that the statement's result has for each mutation. It never needs to wait: once the commit
// is through, they can change nothing.
func (h Killer) killMutations(ctx context.Context, req command.Request, k killStatement) (shown [][]string, err error) {
	sql := k.selection("database, table, mutation_id, command", "system.mutations WHERE NOT is_done")
	rows, err := exec.Evaluate[mutation](ctx, h.Runner, req.Head, req.WithSQL(sql))
	for _, row := range rows {
		shown = append(shown, []string{row.Database, row.Table, row.ID, row.Command})
	}
	if err != nil || len(rows) == 0 || k.mode == "TEST" {
		return shown, err
	}
	if req.ReadOnly != nil {
		return nil, req.ReadOnly
	}
	ops, err := killOps(req.Scope, rows)
	if err != nil {
		return nil, err
	}
	return shown, h.Meta.Commit(ctx, req.Head, ops...)
}

// killOps returns the steps that kill mutations, if the user may change the rows of all their tables.
func killOps(s scope.Scope, rows []mutation) (ops []*storev1.Op, err error) {
	for _, row := range rows {
		t, err := s.Table(auth.AlterUpdate|auth.AlterDelete, row.Database, row.Table)
		if err != nil {
			return nil, err
		}
		for _, m := range model.Pending(t.State) {
			if model.MutationName(m) == row.ID {
				kill := &storev1.UpdateMutation{TableId: t.Def.Id, MutationId: m.Id, State: storev1.MutationState_MUTATION_STATE_KILLED}
				ops = append(ops, &storev1.Op{Kind: &storev1.Op_UpdateMutation{UpdateMutation: kill}})
			}
		}
	}
	return ops, nil
}
