package door

import (
	"context"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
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

// narrowToChanges leaves the table that a statement with changes_since reads only the rows inserted since.
func (c *call) narrowToChanges(ctx context.Context) error {
	if c.ChangesSince == "" {
		return nil
	}
	unclear := cherr.New(cherr.BadArguments, "changes_since is for a SELECT or INSERT … SELECT from one table that holds its own rows, without joins or subqueries")
	if !sqltext.NewLexer(c.SQL).Next().Is("SELECT", "WITH", "FROM", "INSERT") {
		return unclear
	}
	q, err := c.Analyze(c.Statement)
	if err != nil {
		return err
	}
	t := q.SoleTable()
	if t == nil || !model.KindOf(t.Def).Stores() || c.Source.ByID(t.Def.Id) != t {
		return unclear
	}
	since, err := c.versionAt(ctx, settings.ChangesSince, c.ChangesSince)
	if err != nil {
		return err
	}
	if since.Version > c.Source.Version {
		return cherr.New(cherr.BadArguments, "changes_since is version %d, but the statement reads the earlier version %d", since.Version, c.Source.Version)
	}
	c.Hold.KeepChanges(t.Def.Id, since.Version, c.Source.Version)
	narrow, others, err := c.Meta.Inserted(ctx, c.Source, t, since.Version)
	if err != nil {
		return err
	}
	ignoreTTL := c.ChangesIgnoreTTL
	if i := slices.IndexFunc(others, func(d *clusterv1.Disruption) bool { return !ignoreTTL || d.Cause != storev1.Cause_CAUSE_TTL }); i >= 0 {
		return errDisrupted(t.Def, others[i])
	}
	c.Source = narrow
	return nil
}

func errDisrupted(def *storev1.Table, d *clusterv1.Disruption) error {
	what, known := disruptions[d.Cause]
	if !known {
		what = "another release made a change of unknown kind"
	}
	return cherr.New(cherr.IncorrectData, "The changes of %s.%s are not only inserts: at version %d, %s. Read the table anew with as_of = %[3]d, and go on from there",
		def.Database, def.Name, d.Version, what)
}
