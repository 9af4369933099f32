package auth

import (
	"strings"
)

// Privilege is a set of things that may be done. Its bits are stored, so none may ever move.
type Privilege uint64

// The privileges. Those from CreateTemporaryTable on can be granted only on *.*.
const (
	Show Privilege = 1 << iota
	Select
	Insert
	AlterUpdate
	AlterDelete
	AlterDefinition
	CreateDatabase
	CreateTable
	CreateView
	CreateDictionary
	DropDatabase
	DropTable
	DropView
	DropDictionary
	Undrop
	Truncate
	Optimize
	DictGet
)

// Privileges of the cluster as a whole.
const (
	CreateTemporaryTable Privilege = 1 << (32 + iota)
	CreateFunction
	DropFunction
	KillQuery
	System
	Manage
	S3
	URL
	Remote
	Azure
	MySQL
	Postgres
	Kafka
)

// Groups of privileges. All includes those that a later release adds.
const (
	All     = ^Privilege(0)
	global  = All &^ (1<<32 - 1)
	sources = S3 | URL | Remote | Azure | MySQL | Postgres | Kafka
	alter   = AlterUpdate | AlterDelete | AlterDefinition
)

// privilegeNames has the names of each privilege, separated by commas, with the proper one first. Groups come before their members.
var privilegeNames = []struct {
	Privilege
	names string
}{
	{All, "ALL,ALL PRIVILEGES"},
	{Show, "SHOW,SHOW TABLES,SHOW COLUMNS,SHOW DATABASES,SHOW DICTIONARIES"},
	{Select, "SELECT"}, {Insert, "INSERT"},
	{alter, "ALTER,ALTER TABLE"},
	{AlterUpdate, "ALTER UPDATE,UPDATE"}, {AlterDelete, "ALTER DELETE,DELETE"}, {AlterDefinition, "ALTER DEFINITION"},
	{CreateDatabase | CreateTable | CreateView | CreateDictionary | CreateTemporaryTable | CreateFunction, "CREATE"},
	{CreateDatabase, "CREATE DATABASE"}, {CreateTable, "CREATE TABLE"},
	{CreateView, "CREATE VIEW"}, {CreateDictionary, "CREATE DICTIONARY"},
	{CreateTemporaryTable, "CREATE TEMPORARY TABLE"}, {CreateFunction, "CREATE FUNCTION"},
	{DropDatabase | DropTable | DropView | DropDictionary | DropFunction, "DROP"},
	{DropDatabase, "DROP DATABASE"}, {DropTable, "DROP TABLE"}, {DropView, "DROP VIEW"}, {DropDictionary, "DROP DICTIONARY"},
	{DropFunction, "DROP FUNCTION"},
	{Undrop, "UNDROP TABLE"}, {Truncate, "TRUNCATE,TRUNCATE TABLE"}, {Optimize, "OPTIMIZE,OPTIMIZE TABLE"},
	{KillQuery, "KILL QUERY"}, {Manage, "ACCESS MANAGEMENT"}, {System, "SYSTEM"}, {DictGet, "dictGet"},
	{sources, "SOURCES"},
	{S3, "S3"}, {URL, "URL"}, {Remote, "REMOTE"}, {Azure, "AZURE"}, {MySQL, "MYSQL"}, {Postgres, "POSTGRES"}, {Kafka, "KAFKA"},
	{0, "USAGE,NONE"},
}

func privilegeNamed(name string) (Privilege, bool) {
	for _, p := range privilegeNames {
		for known := range strings.SplitSeq(p.names, ",") {
			if strings.EqualFold(known, name) {
				return p.Privilege, true
			}
		}
	}
	return 0, false
}

// within returns those of the privileges that mean anything in a scope.
func (p Privilege) within(s Scope) Privilege {
	if s.Database != "" {
		return p &^ global
	}
	return p
}

// names lists the privileges as GRANT takes them for a scope.
func (p Privilege) names(s Scope) string {
	var names []string
	for _, known := range privilegeNames {
		if bits := known.within(s); bits != 0 && p&bits == bits {
			name, _, _ := strings.Cut(known.names, ",")
			names, p = append(names, name), p&^bits
		}
	}
	return strings.Join(names, ", ")
}
