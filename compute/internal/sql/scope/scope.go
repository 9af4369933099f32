// Package scope is what a statement runs with: who asks, under which settings, and at which version of the catalog.
package scope

import (
	"cmp"
	"context"
	"errors"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/observe/activity"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// ErrRace means that another statement changed what this one had looked up. Nothing has been done, so it may be run again.
var ErrRace = errors.New("the statement keeps racing with others on the same table")

// Scope is passed by value, and nothing that it points to is changed through it, apart from Hold and Entry.
type Scope struct {
	// Statement has the text, the principal, the current database and the settings.
	*resolve.Statement
	// Head is the current version, on which changes build.
	Head *meta.Head
	// Source is the version whose tables the statement reads. It is Head, unless the statement reads the past or metad is away.
	Source *meta.Head
	// Hold keeps the parts of those versions from being collected.
	Hold *meta.Hold
	// Entry is the statement's row in system.processes. It is nil for work that no client sent to this node.
	Entry *activity.Entry
	// Resolver binds the names in SQL to those versions.
	Resolver *resolve.Resolver
	// Written has the ids of the tables that earlier statements of its transaction have written.
	Written []string
	// Attempt is what earlier runs of the statement have learned about where it can run.
	Attempt Attempt
}

// Open returns a scope at the current version, for work that no client sent. The caller releases its Hold, unless there is an error.
func Open(ctx context.Context, client *meta.Client, resolver *resolve.Resolver, s *resolve.Statement) (Scope, error) {
	hold := client.Hold()
	head, err := client.Current(ctx)
	if err != nil {
		hold.Release()
		return Scope{}, err
	}
	return Scope{Statement: s, Head: head, Source: head, Hold: hold, Resolver: resolver}, nil
}

// With returns the scope for another statement that is run on behalf of this one.
func (s Scope) With(statement *resolve.Statement) Scope {
	s.Statement = statement
	return s
}

// Catalog returns the names that the statement reads.
func (s Scope) Catalog() resolve.Catalog { return s.CatalogAt(s.Source) }

// CatalogAt returns the names that exist at a version.
func (s Scope) CatalogAt(head *meta.Head) resolve.Catalog { return s.Resolver.CatalogAt(head) }

// Analyze finds what a statement reads in this scope, and refuses what it may not read.
func (s Scope) Analyze(ctx context.Context, statement *resolve.Statement) (*resolve.Query, error) {
	q, err := s.Resolver.Analyze(ctx, statement, s.Catalog())
	if err == nil {
		err = s.CheckUnwritten(q)
	}
	return q, err
}

// AllowsStale reports whether the statement may read the last known version while metad is unreachable.
func (s Scope) AllowsStale(ctx context.Context) bool { return s.Resolver.AllowsStale(ctx, s.Statement) }

// TableName reads the name of an existing table, which may be a temporary one.
func (s Scope) TableName(cur *sqltext.Cursor) (database, name string, ok bool) {
	return resolve.TableName(s.Caller, cur, s.Head, s.Database)
}

// Table returns a table of the current version on which the user has the privileges to change it.
func (s Scope) Table(p auth.Privilege, database, name string) (*meta.Table, error) {
	return resolve.TableToChange(s.Head, s.Caller, p, database, name)
}

// TableToRead returns a table of the version that the statement reads, if the user may read it by a route.
func (s Scope) TableToRead(route auth.Route, database, name string) (*meta.Table, error) {
	return resolve.TableToRead(s.Catalog(), s.Caller, route, database, name)
}

// NeedDatabase fails unless the user may know of a database, and it exists.
func (s Scope) NeedDatabase(name string) error {
	if resolve.IsBuiltIn(name) {
		return nil
	}
	return cmp.Or(s.Caller.Need(auth.Show, name, ""), s.Source.NeedDatabase(name))
}
