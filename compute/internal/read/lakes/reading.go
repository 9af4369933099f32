package lakes

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/storage/lake"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// Read chooses the states in which a query reads tables. One that it names several times is opened once.
// utc says that it runs in that time zone.
func Read(ctx context.Context, tables []*resolve.Lake, utc bool) (map[*resolve.Lake]*clusterv1.LakeReading, error) {
	ctx, cancel := context.WithTimeout(ctx, MetadataTimeout)
	defer cancel()
	readings, opened := map[*resolve.Lake]*clusterv1.LakeReading{}, map[Source]*lake.Table{}
	for _, l := range tables {
		if l.Followed != nil {
			readings[l] = l.Followed
			continue
		}
		s, err := ParseSource(l.Settings)
		s.Interval = 0 // It has no bearing on which table this is.
		if err == nil && opened[s] == nil {
			opened[s], err = s.open(ctx)
		}
		if err == nil {
			readings[l], err = ReadingOf(opened[s], l.Travel, utc)
		}
		if err != nil {
			return nil, s.Explain(err)
		}
		if s.Catalog.URL != "" { // The keys that a catalog gives out may be new each time.
			readings[l].Files.Reader = digest(s.Catalog, s.Name)
		}
	}
	return readings, nil
}

// view is what a reader sees of a table.
type view struct {
	snapshot *table.Snapshot // nil if it has none
	schema   *iceberg.Schema
	// setting makes the engine see the same, if it is not the present.
	setting string
}

func viewOf(m table.Metadata, travel resolve.Travel) (view, error) {
	v := view{snapshot: m.CurrentSnapshot(), schema: m.CurrentSchema()}
	n, err := strconv.ParseInt(travel.SnapshotID+travel.TimestampMS, 10, 64)
	switch {
	case travel == resolve.Travel{}:
		return v, nil
	case err != nil || travel.SnapshotID != "" && travel.TimestampMS != "":
		return v, cherr.New(cherr.BadArguments, "Only one of iceberg_snapshot_id and iceberg_timestamp_ms can be set, to a whole number")
	case travel.SnapshotID != "":
		v.snapshot, v.setting = m.SnapshotByID(n), "iceberg_snapshot_id"
	default:
		v.snapshot, v.setting = nil, "iceberg_timestamp_ms"
		for entry := range m.SnapshotLogs() {
			if entry.TimestampMs <= n {
				v.snapshot = m.SnapshotByID(entry.SnapshotID)
			}
		}
	}
	if v.snapshot == nil {
		return v, cherr.New(cherr.BadArguments, "The Iceberg table at %s has no snapshot for %s = %d", m.Location(), v.setting, n)
	}
	v.setting = fmt.Sprintf("%s = %d, ", v.setting, n)
	for _, schema := range m.Schemas() {
		if v.snapshot.SchemaID != nil && schema.ID == *v.snapshot.SchemaID {
			v.schema = schema
		}
	}
	return v, nil
}

// SchemaAt returns the columns that a table has at a point in its history.
func SchemaAt(m table.Metadata, travel resolve.Travel) (*iceberg.Schema, error) {
	v, err := viewOf(m, travel)
	return v.schema, err
}

// ReadingOf tells the engine how to read all of a table at a point in its history. utc says that the query runs in that time zone.
func ReadingOf(t *lake.Table, travel resolve.Travel, utc bool) (_ *clusterv1.LakeReading, err error) {
	defer recoverAsError(&err)
	m := t.Metadata()
	v, err := viewOf(m, travel)
	if err == nil {
		err = checkReadable(t, v)
	}
	if err != nil {
		return nil, err
	}
	r := &clusterv1.LakeReading{Condition: "1", State: fmt.Sprint(m.TableUUID(), m.LastUpdatedMillis())}
	// The engine's cache of counts knows nothing of delete files, and it does not find the fields of a struct that has changed.
	r.Ending = "SETTINGS " + v.setting + "use_cache_for_count_from_files = 0, optimize_functions_to_subcolumns = 0"
	if reusesName(m.Schemas()) {
		// The engine would filter old files by the column that had the name then. No condition gets past a limit.
		r.Ending = fmt.Sprint("LIMIT ", math.MaxInt64, " ", r.Ending)
	}
	if v.snapshot != nil {
		if r.Bytes, err = strconv.ParseUint(Summary(v.snapshot, "total-files-size"), 10, 63); err != nil {
			r.Bytes = math.MaxInt64
		}
	}
	if r.Columns, err = selection(t, v, utc); err != nil {
		return nil, err
	}
	if r.Files, err = filesOf(t); err != nil {
		return nil, err
	}
	r.Engine = engineOf(r.Files)
	return r, nil
}

// Summary returns a property of a snapshot's summary, or "".
func Summary(s *table.Snapshot, name string) string {
	if s.Summary == nil {
		return ""
	}
	return s.Summary.Properties[name]
}

// uniqueName matches a file whose own name holds a UUID.
var uniqueName = regexp.MustCompile(`[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}[^/]*$`)

// filesOf returns where this state is, and the keys that reach it.
func filesOf(t *lake.Table) (*clusterv1.LakeFiles, error) {
	location := strings.TrimRight(t.Location(), "/")
	bucket, folder, err := t.Files.Split(location)
	if err != nil {
		return nil, err
	}
	file, err := PathOf(t, t.MetadataLocation())
	file, below := strings.CutPrefix(file, strings.TrimRight(bucket+"/"+folder, "/")+"/")
	if err != nil || !below {
		return nil, cherr.Unsupported("An Iceberg table whose metadata is not below its location, as at %s,", location)
	}
	a := t.Files.Access()
	return &clusterv1.LakeFiles{
		Reader: digest(a), Endpoint: a.Endpoint, Region: a.Region,
		AccessKey: a.AccessKey, SecretKey: a.SecretKey, SessionToken: a.SessionToken,
		Bucket: bucket, Folder: folder, MetadataFile: file, UniqueName: uniqueName.MatchString(file),
	}, nil
}

// digest stands for values that hold no pointers.
func digest(values ...any) []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v", values))
	return sum[:]
}

// engineOf returns the engine's table that reads the files directly.
func engineOf(f *clusterv1.LakeFiles) string {
	address, keys := f.Endpoint+(&url.URL{Path: "/" + f.Bucket + "/" + f.Folder}).EscapedPath(), "NOSIGN"
	if f.AccessKey != "" {
		keys = sqltext.Quote(f.AccessKey) + ", " + sqltext.Quote(f.SecretKey)
	}
	if f.AccessKey != "" && f.SessionToken != "" {
		keys += ", " + sqltext.Quote(f.SessionToken)
	}
	return fmt.Sprintf("IcebergS3(%s, %s, 'Parquet') SETTINGS iceberg_metadata_file_path = %s, use_iceberg_metadata_files_cache = 0",
		sqltext.Quote(address), keys, sqltext.Quote(f.MetadataFile))
}

// PathOf returns a file's _path in the engine.
func PathOf(t *lake.Table, name string) (string, error) {
	bucket, key, err := t.Files.Split(name)
	return bucket + "/" + key, err
}
