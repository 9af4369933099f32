package harness

import (
	"cmp"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/tidehouse/tidehouse/internal/storage/lake"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// PublishTarget is an Iceberg table that Tidehouse publishes to, in a bare folder or in the warehouse's catalog.
type PublishTarget struct {
	*Warehouse
	Endpoint  testcluster.Endpoint
	Name      string
	InCatalog bool
}

// To is what follows the table's name in a statement.
func (o PublishTarget) To(settings ...string) string {
	if o.InCatalog {
		settings = append(settings, fmt.Sprintf("storage_catalog_type = 'rest', storage_catalog_url = '%s', "+
			"storage_catalog_credential = '%s', storage_catalog_table = 'ns.%s'",
			o.Config.URL, o.Config.Credential, o.Name))
	}
	return strings.TrimSuffix(" TO IcebergS3"+o.Arguments(o.Name)+" SETTINGS "+strings.Join(settings, ", "), " SETTINGS ")
}

// Function reads the published table.
func (o PublishTarget) Function() string { return "icebergS3" + o.Arguments(o.Name) }

// Open returns the published table's current state.
func (o PublishTarget) Open() *lake.Table {
	o.T.Helper()
	s := o.Proxy.Storage
	files, err := lake.NewFiles(o.T.Context(), lakeAccess(s))
	Check(o.T, err)
	location := "s3://" + s.Bucket + "/" + s.Prefix + "/ns/" + o.Name
	name, err := files.Newest(location)
	if !o.InCatalog {
		name, err = files.Hinted(location)
	}
	Check(o.T, err)
	t, err := files.OpenFile(location, name, nil)
	Check(o.T, err)
	return t
}

// Folder returns the folder that holds a published table.
func (o PublishTarget) Folder(t *lake.Table) lake.Folder {
	return lake.Folder{Files: t.Files, Location: t.Location()}
}

// Publish returns the rows that had to be written.
func (o PublishTarget) Publish(source string, settings ...string) int {
	o.T.Helper()
	written, err := strconv.Atoi(strings.Fields(Run(o.T, o.Endpoint, "PUBLISH TABLE "+source+o.To(settings...)))[4])
	Check(o.T, err)
	return written
}

// WantRows compares the published rows with those of a query's FROM clause.
func (o PublishTarget) WantRows(from, columns string) {
	o.T.Helper()
	sums := "SELECT count(), sum(cityHash64(toString(tuple(" + columns + ")))) FROM "
	WantResult(o.T, o.Endpoint, sums+o.Function(), Run(o.T, o.Endpoint, sums+from))
}

// Step runs statements and publishes. It checks the rows, how many were written unless that is negative, and the snapshot's kind.
func (o PublishTarget) Step(from, columns string, written int, operation table.Operation, statements ...string) {
	o.T.Helper()
	Run(o.T, o.Endpoint, statements...)
	if got := o.Publish(strings.Fields(from)[0]); written >= 0 {
		Equal(o.T, fmt.Sprint("rows written after ", statements), got, written)
	}
	o.WantRows(from, columns)
	got := o.Open().CurrentSnapshot().Summary.Operation
	Equal(o.T, fmt.Sprint("the operation after ", statements), got, cmp.Or(operation, got))
}

// Orphans returns the files of Tidehouse's that no snapshot has.
func (o PublishTarget) Orphans() (names []string) {
	o.T.Helper()
	t, needed := o.Open(), map[string]bool{}
	for _, s := range t.Metadata().Snapshots() {
		needed[path.Base(s.ManifestList)], needed[s.Summary.Properties["tidehouse.state"]] = true, true
		manifests, err := s.Manifests(t.Files)
		Check(o.T, err)
		for _, m := range manifests {
			needed[path.Base(m.FilePath())] = true
			for entry, err := range m.Entries(t.Files, true) {
				Check(o.T, err)
				needed[path.Base(entry.DataFile().FilePath())] = true
			}
		}
	}
	stored, err := o.Proxy.Storage.List(o.T.Context(), "ns/"+o.Name+"/")
	Check(o.T, err)
	for key := range stored {
		if name := path.Base(key); strings.HasPrefix(name, "tidehouse-") && !needed[name] {
			names = append(names, name)
		}
		delete(needed, path.Base(key))
	}
	Equal(o.T, "files that a snapshot has and S3 lacks", fmt.Sprint(needed), "map[]")
	return names
}
