package door

import (
	"cmp"
	"context"
	"strconv"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// chooseVersions finds and holds the versions that the statement and its subqueries read: the current one, unless as_of names another.
func (c *call) chooseVersions(ctx context.Context) (err error) {
	c.Source = cmp.Or(c.stale, c.Head)
	if sqltext.NewLexer(c.SQL).Next().Is("SET", "COMMIT", "ROLLBACK") {
		return nil // A session must be able to leave an as_of that has expired or is denied.
	}
	if c.Source, err = c.versionAsOf(ctx, c.AsOf); err != nil || len(c.InnerAsOf) == 0 {
		return err
	}
	c.Moments = map[string]resolve.Moment{}
	for _, moment := range c.InnerAsOf {
		head, err := c.versionAsOf(ctx, moment)
		if err != nil {
			return err
		}
		c.Moments[moment] = resolve.Moment{Head: head, Catalog: c.CatalogAt(head)}
	}
	return nil
}

// versionAsOf returns the version that a value of as_of names, if the user may read it.
func (c *call) versionAsOf(ctx context.Context, moment string) (*meta.Head, error) {
	profile := c.Caller.Profile()
	if err := profile.CheckAsOf(moment); err != nil {
		return nil, err
	}
	if moment == "" {
		return cmp.Or(c.stale, c.Head), nil
	}
	if profile[settings.AsOf].GetConstant() { // It is the one that the user is kept to.
		return c.findVersion(ctx, settings.AsOf, moment)
	}
	return c.versionAt(ctx, settings.AsOf, moment)
}

// versionAt returns and holds the version that a setting's value names, if the user may read it.
func (c *call) versionAt(ctx context.Context, setting, moment string) (*meta.Head, error) {
	past, err := c.findVersion(ctx, setting, moment)
	if err != nil {
		return nil, err
	}
	return past, c.Caller.Profile().CheckVersion(past.Version)
}

// findVersion is versionAt for any user. The version is under today's access rules.
func (c *call) findVersion(ctx context.Context, setting, moment string) (past *meta.Head, err error) {
	if past, err = c.holdVersion(ctx, setting, moment); err == nil {
		past.Today = c.Head
	}
	return past, err
}

func (c *call) holdVersion(ctx context.Context, setting, moment string) (*meta.Head, error) {
	if version, err := strconv.ParseUint(moment, 10, 64); err == nil {
		return c.Hold.At(ctx, version)
	}
	if s := c.Snapshot(moment); s != nil {
		return c.Hold.At(ctx, s.Version)
	}
	if at, ok := scope.ParseTime(moment); ok {
		return c.Hold.Past(ctx, &clusterv1.PastRequest{Moment: &clusterv1.PastRequest_UnixMillis{UnixMillis: at.UnixMilli()}})
	}
	return nil, cherr.New(cherr.BadArguments, "%s must be a version, a snapshot's name or a time such as '2026-01-31 12:00:00' (UTC), not %s", setting, sqltext.Quote(moment))
}
