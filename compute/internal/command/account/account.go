// Package account runs the statements that change users, roles and grants.
package account

import (
	"context"
	"maps"
	"net/url"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Handlers changes accounts from one node.
type Handlers struct {
	Engine   *engine.Engine
	Meta     *meta.Client
	Defaults settings.Defaults
}

// Change runs CREATE, ALTER or DROP of a user or role, GRANT or REVOKE.
func (h Handlers) Change(ctx context.Context, req command.Request) (command.Result, error) {
	records := req.Head.Records
	changed, err := auth.Accounts(records.Accounts).Change(req.Cursor(), req.Caller, req.Database)
	if err != nil || len(changed) == 0 {
		return command.Result{}, err
	}
	var ops []*storev1.Op
	for _, name := range slices.Sorted(maps.Keys(changed)) {
		if err := checkChange(req.Head, h.Meta.Format(), name, changed[name]); err != nil {
			return command.Result{}, err
		}
		if err := h.checkProfile(ctx, changed[name]); err != nil {
			return command.Result{}, err
		}
		ops = append(ops, records.PutAccount(name, changed[name]))
	}
	return command.Result{}, h.Meta.Commit(ctx, req.Head, ops...)
}

// checkChange refuses a new state of an account that the cluster could not honour. next is nil if the account is dropped.
func checkChange(head *meta.Head, format uint32, name string, next *storev1.Account) error {
	if next == nil {
		for _, t := range head.All() {
			if t.Def.View.GetDefiner() == name {
				return cherr.New(cherr.HasDependents, "User `%s` is the definer of %s.%s", name, t.Def.Database, t.Def.Name)
			}
		}
	}
	if auth.LimitsHistory(next) && !auth.LimitsHistory(head.Records.Accounts[name]) && !seal.HistoryConstraints.In(format) {
		return cherr.New(cherr.NotImplemented, "A constraint on %s needs stored format 2, since older nodes ignore it: run `tidehouse upgrade`", settings.AsOf)
	}
	return nil
}

// checkProfile refuses an account whose statements could not run, and gives its settings their own names in place of aliases.
func (h Handlers) checkProfile(ctx context.Context, a *storev1.Account) error {
	params := url.Values{}
	for _, s := range a.GetSettings() {
		value := h.Defaults[s.Name].Value
		if s.Value != nil {
			value = s.GetValue()
		}
		s.Name = h.Defaults.ProperName(s.Name)
		params.Set(s.Name, value)
	}
	if len(params) == 0 {
		return nil
	}
	return h.CheckSettings(ctx, params)
}
