package auth

import (
	"cmp"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Route is a way in which a table's rows, or facts about them, reach a principal. The zero value is refused.
type Route uint8

// These routes give rows one by one, through SQL.
const (
	// RouteQuery is a table that a query reads: by its name, with as_of or changes_since, or by way of a view, merge(), a dictionary's
	// source or a table that stands for another. Behind a definition, the principal is the one that Behind returns.
	RouteQuery Route = iota + 1
	// RouteLookup is a dictionary in which a query looks keys up.
	RouteLookup
	// RouteFeed is the rows of an insert, which a materialized view of the table reads for its definer.
	RouteFeed
	// RoutePublish is a table that is written to an Iceberg table, once or continuously.
	RoutePublish
)

// These routes hand over whole parts, or say something of all rows, and so cannot leave any row out.
const (
	// RouteCopy is a table whose parts come to stand under another name: by CLONE, RENAME, EXCHANGE, or ATTACH, REPLACE or MOVE PARTITION.
	RouteCopy Route = iota + RoutePublish + 1
	// RouteUndrop is a dropped table that UNDROP brings back from the last version that had it.
	RouteUndrop
	// RouteStatistics is a table whose parts, sizes or progress a system table lists.
	RouteStatistics
)

// These routes show no row.
const (
	// RouteDefinition is a table whose definition is shown or copied.
	RouteDefinition Route = iota + RouteStatistics + 1
	// RoutePrewarm is a table that is loaded into the nodes' caches.
	RoutePrewarm
)

// AuthorizeRead returns ClickHouse's error unless the principal may read a table of a version by a route. Every read of a table passes
// here, so any rule on who sees which rows belongs here and nowhere else.
//
// An earlier version, whose Today is set, is read under today's grants. Whether the user may name that version at all is for
// Profile.CheckVersion to say, when the version is chosen.
func (p Principal) AuthorizeRead(version *meta.Head, route Route, table *storev1.Table) error {
	if err := p.AuthorizeName(route, table.Database, table.Name); err != nil {
		return err
	}
	switch {
	case route == RouteUndrop:
		return p.authorizeUndrop(version, table)
	case version.Today == nil, route == RouteFeed, p.IsDefault():
		return nil
	case table.Id == "" || model.IsTemporary(table.Database): // It is in no catalog, or the session's own.
		return nil
	}
	return p.authorizePast(version, p.privilegeFor(route, table.Database, table.Name), table)
}

// AuthorizeName is the part of AuthorizeRead that needs only a table's name. It comes before the table is looked up, so that an error
// does not tell which tables exist. It is not enough to read one.
func (p Principal) AuthorizeName(route Route, database, table string) error {
	need := p.privilegeFor(route, database, table)
	if need == 0 {
		return cherr.New(cherr.AccessDenied, "Not enough privileges. No grant allows this way of reading %s.%s", database, table)
	}
	if route == RoutePublish {
		return cmp.Or(p.Need(need, database, table), p.Need(S3, "", ""))
	}
	return p.Need(need, database, table)
}

// privilegeFor returns the privilege on a table that a route takes, or 0 for an unknown route.
func (p Principal) privilegeFor(route Route, database, table string) Privilege {
	switch route {
	case RouteQuery, RouteFeed, RoutePublish, RouteCopy, RouteStatistics:
		return Select
	case RouteLookup: // Either will do.
		if p.Need(DictGet, database, table) != nil && p.Need(Select, database, table) == nil {
			return Select
		}
		return DictGet
	case RouteUndrop:
		return Undrop
	case RouteDefinition, RoutePrewarm:
		return Show
	}
	return 0
}

// authorizePast refuses a table of an earlier version that the grant on its name of that time is not meant for. Grants are by name,
// and count for the table that has the name today.
func (p Principal) authorizePast(version *meta.Head, need Privilege, table *storev1.Table) error {
	if now := version.Today.ByID(table.Id); now != nil {
		if p.Need(need, now.Def.Database, now.Def.Name) != nil {
			return p.ErrPastDenied(version, table, "has been renamed, and it's necessary to have the grant on its present name")
		}
		return nil
	}
	last, renamed := version.LastNames[table.Id]
	if !renamed {
		last = &clusterv1.TableName{Database: table.Database, Name: table.Name}
	}
	if !p.hasUnderAnyName(need, Scope{last.Database, last.Name}) {
		return p.ErrPastDenied(version, table, "has been dropped or replaced, and takes a grant on the whole database that it was last in")
	}
	// A materialized view's own rows were read with its definer's grants, which went with it.
	if source := table.View.GetSource(); source != nil && need == Select && p.Need(need, source.Database, source.Name) != nil {
		return p.ErrPastDenied(version, table, "has been dropped or replaced, and it's necessary to have the grant on its source")
	}
	return nil
}

// authorizeUndrop refuses a table that was last there in a version, if the user is denied that version, or if the grant on the table's
// name may have been given since, for another table. A grant on the whole database is meant for all.
func (p Principal) authorizeUndrop(version *meta.Head, table *storev1.Table) error {
	if err := p.Profile().CheckVersion(version.Version); err != nil {
		return err
	}
	if p.hasUnderAnyName(Undrop, Scope{table.Database, table.Name}) {
		return nil
	}
	if version.Today != nil && !p.changedSince(version.Today.Records, version.Version) {
		return nil
	}
	return cherr.New(cherr.AccessDenied, "%s: Not enough privileges. The user or its roles have changed since %s.%s was dropped, "+
		"so it's necessary to have the grant UNDROP TABLE on the whole database", p.User(), table.Database, table.Name)
}
