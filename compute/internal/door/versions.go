package door

import (
	"context"
	"strconv"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// chooseVersions returns a scope with the versions that its statement and the subqueries read, and holds them. Those are the scope's
// own Source, unless as_of names another or changes_since narrows it. With an error the scope is returned as it was.
func chooseVersions(ctx context.Context, client *meta.Client, s scope.Scope) (scope.Scope, error) {
	chosen, err := s, error(nil)
	if !s.Is(parse.IgnoresAsOf) {
		chosen, err = applyAsOf(ctx, s)
	}
	if err == nil && s.ChangesSince != "" {
		chosen.Source, err = narrowToChanges(ctx, client, chosen)
	}
	if err != nil {
		return s, err
	}
	return chosen, nil
}

func applyAsOf(ctx context.Context, s scope.Scope) (chosen scope.Scope, err error) {
	chosen = s
	if chosen.Source, err = versionAsOf(ctx, s, s.AsOf); err != nil || len(s.InnerAsOf) == 0 {
		return chosen, err
	}
	statement := *s.Statement
	statement.Moments = map[string]resolve.Moment{}
	for _, moment := range s.InnerAsOf {
		head, err := versionAsOf(ctx, s, moment)
		if err != nil {
			return s, err
		}
		statement.Moments[moment] = resolve.Moment{Head: head, Catalog: s.CatalogAt(head)}
	}
	return chosen.With(&statement), nil
}

// versionAsOf returns and holds the version that a value of as_of names, if the user may read it. An empty one names the scope's Source.
func versionAsOf(ctx context.Context, s scope.Scope, moment string) (*meta.Head, error) {
	profile := s.Caller.Profile()
	if err := profile.CheckAsOf(moment); err != nil {
		return nil, err
	}
	if moment == "" {
		return s.Source, nil
	}
	past, err := holdVersion(ctx, s, settings.AsOf, moment)
	if err != nil || profile[settings.AsOf].GetConstant() { // A constant is the very version that the user is kept to.
		return past, err
	}
	return past, profile.CheckVersion(past.Version)
}

// holdVersion returns and holds the version that a setting's value names, whoever asks. It is under today's access rules.
func holdVersion(ctx context.Context, s scope.Scope, setting, moment string) (*meta.Head, error) {
	req, ok := readMoment(s, moment)
	if !ok {
		return nil, cherr.New(cherr.BadArguments,
			"%s must be a version, a snapshot's name or a time such as '2026-01-31 12:00:00' (UTC), not %s", setting, sqltext.Quote(moment))
	}
	past, err := s.Hold.Past(ctx, req)
	if err != nil {
		return nil, err
	}
	past.Today = s.Head
	return past, nil
}

// readMoment reads a version, the name of a snapshot, or a time.
func readMoment(s scope.Scope, moment string) (req *clusterv1.PastRequest, ok bool) {
	if version, err := strconv.ParseUint(moment, 10, 64); err == nil {
		return &clusterv1.PastRequest{Moment: &clusterv1.PastRequest_Version{Version: version}}, true
	}
	if snapshot := s.Snapshot(moment); snapshot != nil {
		return &clusterv1.PastRequest{Moment: &clusterv1.PastRequest_Version{Version: snapshot.Version}}, true
	}
	at, ok := scope.ParseTime(moment)
	return &clusterv1.PastRequest{Moment: &clusterv1.PastRequest_UnixMillis{UnixMillis: at.UnixMilli()}}, ok
}
