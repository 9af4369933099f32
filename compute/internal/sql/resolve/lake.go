package resolve

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// The names under which a lake's arguments stand among its settings, and the setting that names a table in its catalog.
const (
	LakeURL          = "url"
	LakeAccessKey    = "access_key_id"
	LakeSecretKey    = "secret_access_key"
	LakeSessionToken = "session_token"
	LakeCatalogTable = "storage_catalog_table"
)

// IsLakeSecret reports whether a lake's setting is never shown.
func IsLakeSecret(name string) bool {
	return name == LakeAccessKey || name == LakeSecretKey || name == LakeSessionToken ||
		strings.HasSuffix(name, "catalog_credential") || strings.HasSuffix(name, "auth_header")
}

// Lake is an Iceberg table that a query reads.
type Lake struct {
	Settings map[string]string
	Travel   Travel
	// Followed is the statement's, and overrides both.
	Followed *clusterv1.LakeReading
}

// lakes is what a query keeps track of for Iceberg tables.
type lakes struct {
	// at is the position of the reference that is being looked at.
	at int
	// outer is the past that the query's own reader asked for, and travels the one in which it reads each table.
	outer   Travel
	travels map[*meta.Table]Travel
	// travelAt tells the past that holds at a token.
	travelAt func(at int) Travel
	// named has the tables of catalogs.
	named map[[2]string]*meta.Table
}

var lakeFunctions = []string{"icebergS3", "iceberg", "icebergS3Cluster", "icebergCluster"}

// lakeDatabase is the key, among the names that Render takes, for the tables that stand for lakeFunctions.
const lakeDatabase = model.TemporaryPrefix + "lake"

// Lakes returns the Iceberg tables that the query reads, through its views and feeds too.
func (q *Query) Lakes() (all []*Lake) {
	for _, s := range q.Sources {
		all = append(all, s.Lakes()...)
	}
	for _, feed := range q.Feeds {
		all = append(all, feed.Lakes()...)
	}
	return all
}

// Lakes returns the Iceberg tables that the source is, or reads.
func (s Source) Lakes() []*Lake {
	switch {
	case s.Lake != nil:
		return []*Lake{s.Lake}
	case s.Inner != nil:
		return s.Inner.Lakes()
	}
	return nil
}

// inNamespace reports whether a catalog's table can have a name.
func inNamespace(name string) bool { return strings.Contains(name, ".") }

// CatalogTable returns the settings of a catalog's table.
func CatalogTable(catalog *storev1.Lake, name string) map[string]string {
	settings := maps.Clone(catalog.Settings)
	settings[LakeCatalogTable] = name
	return settings
}

// catalogTable returns a table of a database that stands for a catalog, or nil. Whether it exists shows when it is read.
func (q *Query) catalogTable(database, name string) *meta.Table {
	catalog, key := q.catalog.Lake(database), [2]string{database, name}
	if catalog != nil && inNamespace(name) && q.lakes.named[key] == nil {
		if q.lakes.named == nil {
			q.lakes.named = map[[2]string]*meta.Table{}
		}
		q.lakes.named[key] = &meta.Table{Def: &storev1.Table{
			Database: database, Name: name, Schema: &storev1.Schema{}, Lake: &storev1.Lake{Settings: CatalogTable(catalog, name)},
		}}
	}
	return q.lakes.named[key]
}

// lakeFunction replaces the one at a position by a table, so that its keys go no further.
func (q *Query) lakeFunction(at int) error {
	t, open := q.text, at+1
	if err := q.Caller.Need(auth.S3, "", ""); err != nil {
		return err
	}
	q.Personal = "Table function " + t.At(at).Value()
	if strings.HasSuffix(t.At(at).Value(), "Cluster") {
		open = t.Find(open+1, t.Skip(open), ",")
	}
	settings, err := LakeArguments(q.Statement, t, open)
	if err != nil {
		return err
	}
	name := "iceberg_" + strconv.Itoa(len(q.functions))
	q.holes = append(q.holes, hole{Edit: sqltext.Edit{From: at, To: t.Skip(at + 1), With: "." + name + " "}, database: lakeDatabase})
	q.notePlace(at, place{lakeDatabase, name, t.Skip(at + 1)})
	table := &meta.Table{Def: &storev1.Table{Name: name, Schema: &storev1.Schema{}}}
	q.Sources = append(q.Sources,
		Source{Database: lakeDatabase, Name: name, Table: table, Lake: &Lake{Settings: settings, Travel: q.travel()}})
	return nil
}

// LakeArguments reads (url [, NOSIGN | key, secret [, token]] [, format] [, SETTINGS …]), which opens at a position.
func LakeArguments(s *Statement, t *sqltext.Text, open int) (map[string]string, error) {
	q, settings := &Query{Statement: s, text: t}, map[string]string{}
	var values []string
	at := open
	for ok := true; ok && t.At(at).Is("(", ",") && !t.At(at+1).Is("SETTINGS"); {
		var value string
		var end int
		if t.At(at+1).Is("NOSIGN", "Parquet") {
			value, end, ok = q.nameArgument(at + 1)
		} else {
			value, end, ok = q.constant(at + 1)
		}
		if ok {
			values, at = append(values, value), end
		}
	}
	if t.Has(at, ",", "SETTINGS") {
		for _, setting := range parse.SettingsAt(t, at+1) {
			settings[setting.Name], at = setting.Value, setting.To
		}
	}
	for len(values) > 1 && slices.Contains([]string{"parquet", "auto", "nosign"}, strings.ToLower(values[len(values)-1])) {
		values = values[:len(values)-1]
	}
	if n := len(values); !t.At(at).Is(")") || n != 1 && n != 3 && n != 4 {
		return nil, cherr.Unsupported("For Iceberg, anything but the literal arguments " +
			"(url [, NOSIGN | access_key_id, secret_access_key [, session_token]] [, 'Parquet'])")
	}
	for i, value := range values {
		settings[[]string{LakeURL, LakeAccessKey, LakeSecretKey, LakeSessionToken}[i]] = value
	}
	return settings, nil
}
