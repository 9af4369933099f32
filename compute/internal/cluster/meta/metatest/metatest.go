// Package metatest builds versions of the catalog for tests that need no cluster.
package metatest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Catalog describes a version. The database "default" exists in each, and so does that of each table.
type Catalog struct {
	// Version is 1 unless it is set.
	Version   uint64
	Databases []*storev1.Database
	Tables    []*storev1.Table
	Records   []*storev1.Record
	Snapshots []*storev1.NamedSnapshot
}

// Head returns the version. Its tables have no parts and no state; a test may set those before it uses the version.
func (c Catalog) Head() *meta.Head {
	listing := &clusterv1.Listing{Databases: []*storev1.Database{{Name: "default"}}, Records: c.Records, Snapshots: c.Snapshots}
	whole := &clusterv1.CurrentResponse{Version: cmp.Or(c.Version, 1), Listing: listing}
	for _, def := range c.Tables {
		listing.Databases = append(listing.Databases, &storev1.Database{Name: def.Database})
		listing.TableIds = append(listing.TableIds, def.Id)
		whole.Tables = append(whole.Tables, &clusterv1.TableChange{TableId: def.Id, Table: def})
	}
	listing.Databases = slices.Concat(listing.Databases, c.Databases)
	return meta.NewHead(whole)
}

// Head returns a version that has only these definitions.
func Head(defs ...*storev1.Table) *meta.Head { return Catalog{Tables: defs}.Head() }

// Ref reads a name such as "db.t", or "t" for one in the database "default".
func Ref(name string) *storev1.Reference {
	if database, table, qualified := strings.Cut(name, "."); qualified {
		return &storev1.Reference{Database: database, Name: table}
	}
	return &storev1.Reference{Database: "default", Name: name}
}

// Table defines a MergeTree table with one bucket. Its id is its name as given. Each column is a name and a type, such as "n UInt64".
func Table(name string, columns ...string) *storev1.Table {
	ref := Ref(name)
	def := &storev1.Table{
		Id: name, Database: ref.Database, Name: ref.Name, SchemaVersion: 1, Buckets: 1,
		Schema: &storev1.Schema{Elements: strings.Join(columns, ", "), Engine: "MergeTree", OrderBy: "tuple()"},
	}
	for _, column := range columns {
		columnName, columnType, _ := strings.Cut(column, " ")
		def.Columns = append(def.Columns, &storev1.Column{Name: columnName, Type: columnType})
	}
	return def
}

func declared(name, engine string, columns []string) *storev1.Table {
	def := Table(name, columns...)
	def.Schema.DeclaredEngine = engine
	return def
}

// View defines a plain view.
func View(name, query string, columns ...string) *storev1.Table {
	def := declared(name, "View", columns)
	def.View = &storev1.View{Database: def.Database, Query: query}
	return def
}

// MaterializedView defines a view of all rows of source. It writes to the table to, or holds its own parts if to is empty.
func MaterializedView(name, source, to string, columns ...string) *storev1.Table {
	def := Table(name, columns...)
	def.View = &storev1.View{Database: def.Database, Query: "SELECT * FROM " + source, Source: Ref(source)}
	if to != "" {
		def.Target, def.Schema.DeclaredEngine = Ref(to), "View"
	}
	return def
}

// Dictionary defines a dictionary that is loaded from a table.
func Dictionary(name, source string, columns ...string) *storev1.Table {
	def := declared(name, "Dictionary", columns)
	def.View = &storev1.View{Database: def.Database, Query: "SELECT * FROM " + source, Dictionary: &storev1.Dictionary{Table: Ref(source)}}
	return def
}

// Alias defines a table whose engine is Distributed, Buffer or Merge.
func Alias(name, engine, target string, columns ...string) *storev1.Table {
	ref := Ref(target)
	def := declared(name, engine+"('"+ref.Database+"', '"+ref.Name+"')", columns)
	def.Target = ref
	return def
}

// Kafka defines a Kafka table without settings.
func Kafka(name string, columns ...string) *storev1.Table {
	def := declared(name, "Kafka", columns)
	def.Kafka = &storev1.Kafka{Settings: map[string]string{}}
	return def
}

// Iceberg defines an Iceberg table without settings.
func Iceberg(name string, columns ...string) *storev1.Table {
	def := declared(name, "IcebergS3", columns)
	def.Lake = &storev1.Lake{Settings: map[string]string{}}
	return def
}
