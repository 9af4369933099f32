package door

import (
	"cmp"
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

var disruptions = map[storev1.Cause]string{
	storev1.Cause_CAUSE_TTL:      "a TTL may have deleted or changed rows (changes_ignore_ttl = 1 passes over that)",
	storev1.Cause_CAUSE_MUTATION: "a mutation rewrote rows",
	storev1.Cause_CAUSE_ALTER:    "an ALTER rewrote the table",
	storev1.Cause_CAUSE_DROP:     "parts were dropped, detached or moved, or the table was truncated or replaced",
}

// narrowToChanges returns the scope's Source for a statement with changes_since. In it, the table that the statement reads has only
// the rows that were inserted since.
func narrowToChanges(ctx context.Context, client *meta.Client, s scope.Scope) (*meta.Head, error) {
	t, err := tableOfChanges(ctx, s)
	if err != nil {
		return nil, err
	}
	since, err := holdVersion(ctx, s, settings.ChangesSince, s.ChangesSince)
	if err != nil {
		return nil, err
	}
	if err := s.Caller.Profile().CheckVersion(since.Version); err != nil {
		return nil, err
	}
	if since.Version > s.Source.Version {
		return nil, cherr.New(cherr.BadArguments,
			"changes_since is version %d, but the statement reads the earlier version %d", since.Version, s.Source.Version)
	}
	s.Hold.KeepChanges(t.Def.Id, since.Version, s.Source.Version)
	narrow, others, err := client.Inserted(ctx, s.Source, t, since.Version)
	if err != nil {
		return nil, err
	}
	return narrow, checkOnlyInserts(t.Def, others, s.ChangesIgnoreTTL)
}

// tableOfChanges returns the one table that a statement with changes_since reads.
func tableOfChanges(ctx context.Context, s scope.Scope) (*meta.Table, error) {
	if s.Is(parse.TakesChangesSince) {
		q, err := s.Analyze(ctx, s.Statement)
		if err != nil {
			return nil, err
		}
		if t := q.SoleTable(); t != nil && model.KindOf(t.Def).Stores() && s.Source.ByID(t.Def.Id) == t {
			return t, nil
		}
	}
	return nil, cherr.New(cherr.BadArguments,
		"changes_since is for a SELECT or INSERT … SELECT from one table that holds its own rows, without joins or subqueries")
}

// checkOnlyInserts refuses to pass off a table's inserts as all its changes, if it has had others.
func checkOnlyInserts(def *storev1.Table, others []*clusterv1.Disruption, ignoreTTL bool) error {
	for _, d := range others {
		if ignoreTTL && d.Cause == storev1.Cause_CAUSE_TTL {
			continue
		}
		what := cmp.Or(disruptions[d.Cause], "another release made a change of unknown kind")
		return cherr.New(cherr.IncorrectData,
			"The changes of %s.%s are not only inserts: at version %d, %s. Read the table anew with as_of = %[3]d, and go on from there",
			def.Database, def.Name, d.Version, what)
	}
	return nil
}
