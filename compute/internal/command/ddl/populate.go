package ddl

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/command/alter"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// populate commits a materialized view, and then the rows that its source had at that version. Later inserts feed the view, and
// earlier ones that have not committed are refused, so each row counts once. selected are the columns of its query.
//
// The steps that drop what it replaces wait for the second commit, and the view has another name until then.
func (h Create) populate(
	ctx context.Context, req command.Request, def *storev1.Table, selected []*storev1.Column, drops []*storev1.Op,
) (command.Result, error) {
	name := def.Name
	def.View.Filling = true
	if len(drops) > 0 {
		def.Name = ".tmp_replace_" + def.Id
	}
	steps, waitFor := planPopulate(req.Head, def, h.Meta.Format())
	if waitFor != nil {
		return command.Result{WaitFor: waitFor}, nil
	}
	ticket := h.Meta.Begin(req.Head)
	if err := ticket.Commit(ctx, steps...); err != nil {
		return command.Result{}, err
	}
	head, err := req.Hold.At(ctx, ticket.Committed)
	if err == nil {
		filling := head.ByID(def.Id)
		if filling == nil {
			return command.Result{}, cherr.New(cherr.UnknownTable, "Materialized view %s.%s was dropped", def.Database, def.Name)
		}
		ready := proto.CloneOf(filling.Def)
		ready.Name, ready.View.Filling = name, false
		req.Head, req.Source = head, head
		// The view is committed already. If a node is lost, the door would run the whole statement again, and so create it twice.
		err = exec.FailOver(func(attempt scope.Attempt) error {
			req.Attempt = attempt
			return h.fill(ctx, req, populatingInsert(def, selected), filling, append(drops, model.AlterStep(ready)))
		})
	}
	if err != nil && !cherr.Has(err, cherr.UnknownStatusOfInsert) {
		err = errNotPopulated(def, err, h.Meta.Commit(context.WithoutCancel(ctx), req.Head, model.DropStep(def, false)))
	}
	return command.Result{}, err
}

// errNotPopulated returns the error for a view that could not be filled, and that dropping then gave dropErr. While the view is still
// there, the statement must not be run again, since IF NOT EXISTS would take it for finished. So that error wraps neither cause.
func errNotPopulated(view *storev1.Table, fillErr, dropErr error) error {
	if dropErr == nil {
		return fillErr
	}
	return cherr.New(cherr.From(fillErr).Code, "Materialized view %s.%s was not filled, and must be dropped before it is created again. "+
		"Filling it gave: %v. Dropping it gave: %v", view.Database, view.Name, fillErr, dropErr)
}

// planPopulate returns the steps that create a view and refuse the inserts into its source that began before, or else the table
// whose mutations must end first.
func planPopulate(head *meta.Head, view *storev1.Table, format uint32) (steps []*storev1.Op, waitFor *meta.Table) {
	steps = []*storev1.Op{model.CreateStep(view)}
	source := sourceOf(head, view)
	for hops := 0; source != nil && model.KindOf(source.Def).Forwards() && hops < scope.MaxForwards; hops++ {
		source = head.Table(source.Def.Target.Database, source.Def.Target.Name)
	}
	if source == nil || !model.KindOf(source.Def).Stores() {
		return steps, nil
	}
	fenced := proto.CloneOf(source.Def)
	fenced.FedFrom++
	fence := alter.BesideMutations(source, fenced, format)
	if fence == nil {
		return nil, source
	}
	return append(steps, fence), nil
}

// populatingInsert returns the INSERT that fills a view with those columns of its query that it has and that can be set.
func populatingInsert(view *storev1.Table, selected []*storev1.Column) string {
	settable := map[string]bool{}
	for _, c := range view.Columns {
		settable[c.Name] = c.DefaultKind == "" || c.DefaultKind == "DEFAULT"
	}
	var names []string
	for _, c := range selected {
		if settable[c.Name] {
			names = append(names, c.Name)
		}
	}
	list := schema.JoinNames(names)
	return "INSERT INTO " + sqltext.Name(view.Database, view.Name) + " (" + list + ") SELECT " + list + " FROM (" + view.View.Query + ")"
}
