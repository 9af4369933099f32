// Package lakes reads Iceberg tables. The engine prunes and scans their files and applies their deletes.
// This package chooses the state that it reads, and keeps from it the tables that it would read wrongly.
package lakes

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/apache/iceberg-go/table"
	"github.com/hashicorp/golang-lru/v2/expirable"

	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
	"github.com/tidehouse/tidehouse/internal/storage/lake"
)

// IntervalSetting is how long a follower waits before it looks for new snapshots again.
const IntervalSetting = "iceberg_follow_interval_ms"

// The settings of a table and of a database, besides their arguments. The last of each have no effect.
var (
	tableSettings = []string{
		"iceberg_metadata_file_path", "iceberg_use_version_hint", IntervalSetting, "storage_region", "storage_catalog_type",
		"storage_catalog_url", resolve.LakeCatalogTable, "storage_warehouse", "storage_catalog_credential", "storage_auth_scope",
		"storage_auth_header", "storage_oauth_server_uri", "object_storage_endpoint", "vended_credentials",
		"allow_dynamic_metadata_for_data_lakes",
	}
	databaseSettings = []string{
		"catalog_type", "warehouse", "catalog_credential", "auth_scope", "auth_header", "oauth_server_uri", "storage_endpoint", "region",
		"vended_credentials", "oauth_server_use_request_body",
	}
	arguments = []string{resolve.LakeURL, resolve.LakeAccessKey, resolve.LakeSecretKey, resolve.LakeSessionToken}
)

// MetadataTimeout bounds the reading of a table's metadata.
const MetadataTimeout = 2 * time.Minute

// Source is where an Iceberg table or catalog is, and how to reach it.
type Source struct {
	// Catalog has only its Storage set, unless the table is in a catalog. Name is then the table's name there.
	Catalog lake.CatalogConfig
	Name    string
	// Location is the table's folder, as an s3:// name.
	Location string
	// Interval is how long a follower waits before it looks for new snapshots again.
	Interval time.Duration
	// file is the s3:// name of the metadata file, if the settings fix one. hinted says that the version hint names it.
	file   string
	hinted bool
}

// ParseSource checks the settings of an IcebergS3 table or of a DataLakeCatalog database.
func ParseSource(given map[string]string) (s Source, err error) {
	known, prefix, address := tableSettings, "storage_", given["storage_catalog_url"]
	if given["catalog_type"] != "" {
		known, prefix, address = databaseSettings, "", given[resolve.LakeURL]
	}
	for name, value := range given {
		if !slices.Contains(known, name) && !slices.Contains(arguments, name) && name != resolve.LakeCatalogTable {
			return s, cherr.Unsupported("Setting %s, for Iceberg,", name)
		}
		if strings.Contains(value, credential.Placeholder) {
			return s, cherr.New(cherr.BadArguments, "Setting %s needs its secret in place of %s", name, credential.Placeholder)
		}
		if !utf8.ValidString(value) {
			return s, cherr.New(cherr.BadArguments, "Setting %s must be UTF-8", name)
		}
	}
	millis, err := strconv.ParseUint(cmp.Or(given[IntervalSetting], "1000"), 10, 31)
	if err != nil || millis < 10 {
		return s, cherr.New(cherr.BadArguments, "Setting %s must be a number from 10 up", IntervalSetting)
	}
	s = Source{Interval: time.Duration(millis) * time.Millisecond, hinted: settings.IsOn(given["iceberg_use_version_hint"])}
	s.Catalog.Storage = lake.Access{
		Endpoint: cmp.Or(given["storage_endpoint"], given["object_storage_endpoint"]), Region: given[prefix+"region"],
		AccessKey: given[resolve.LakeAccessKey], SecretKey: given[resolve.LakeSecretKey], SessionToken: given[resolve.LakeSessionToken],
	}
	if strings.ContainsAny(s.Catalog.Storage.Endpoint, "@?") {
		return s, cherr.New(cherr.BadArguments, "An S3 endpoint cannot have a user or a query")
	}
	if prefix != "" {
		var endpoint string
		if endpoint, s.Location, err = lake.ParseURL(given[resolve.LakeURL]); err != nil {
			return s, cherr.New(cherr.BadArguments, "Wrong address: %v", err)
		}
		s.Catalog.Storage.Endpoint = cmp.Or(s.Catalog.Storage.Endpoint, endpoint)
	}
	if path := given["iceberg_metadata_file_path"]; path != "" {
		s.file = s.Location + "/" + path
	}
	switch kind := given[prefix+"catalog_type"]; {
	case kind == "" && address == "":
		return s, nil
	case !strings.EqualFold(kind, "rest"):
		return s, cherr.Unsupported("A %scatalog_type other than 'rest'", prefix)
	case s.file != "" || s.hinted || address == "":
		return s, cherr.New(cherr.BadArguments, "A table in a catalog needs storage_catalog_url, and takes its metadata file from there")
	}
	s.Name, s.Catalog = given[resolve.LakeCatalogTable], lake.CatalogConfig{
		URL: address, Warehouse: given[prefix+"warehouse"], Credential: given[prefix+"catalog_credential"],
		Scope:   given[prefix+"auth_scope"],
		AuthURL: given[prefix+"oauth_server_uri"], Header: given[prefix+"auth_header"], Storage: s.Catalog.Storage,
	}
	return s, nil
}

// catalogs are kept for their configuration and tokens.
var catalogs = expirable.NewLRU[lake.CatalogConfig, *lake.Catalog](64, nil, 5*time.Minute)

// InCatalog calls use with a connection to the catalog. Its errors may hold secrets until they pass Explain.
func (s Source) InCatalog(ctx context.Context, use func(*lake.Catalog) error) (err error) {
	c, known := catalogs.Get(s.Catalog)
	if !known {
		if c, err = lake.Connect(ctx, s.Catalog); err != nil {
			return err
		}
		catalogs.Add(s.Catalog, c)
	}
	if err = use(c); err != nil && !errors.Is(err, lake.ErrNoTable) {
		catalogs.Remove(s.Catalog) // It may have forgotten the token.
	}
	return err
}

// open returns the table's current state.
func (s Source) open(ctx context.Context) (t *lake.Table, err error) {
	defer recoverAsError(&err)
	if s.Catalog.URL != "" {
		err = s.InCatalog(ctx, func(c *lake.Catalog) (err error) {
			t, err = c.Open(ctx, s.Name)
			return err
		})
		return t, s.Explain(err)
	}
	files, err := lake.NewFiles(ctx, s.Catalog.Storage)
	switch {
	case err != nil, s.file != "":
	case s.hinted:
		s.file, err = files.Hinted(s.Location)
	default:
		s.file, err = files.Newest(s.Location)
	}
	if err == nil {
		t, err = files.OpenFile(s.Location, s.file, nil)
	}
	return t, s.Explain(err)
}

// Inspect opens the table's current state for use, and bounds the time that both take. Any error has passed Explain.
func (s Source) Inspect(ctx context.Context, use func(*lake.Table) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, MetadataTimeout)
	defer cancel()
	defer recoverAsError(&err)
	t, err := s.open(ctx)
	if err != nil {
		return err
	}
	return s.Explain(use(t))
}

// recoverAsError, when deferred, makes an error of iceberg-go's panic at a malformed file.
// The panic would otherwise end each node that follows the table.
func recoverAsError(err *error) {
	if problem := recover(); problem != nil {
		*err = cherr.New(cherr.BadArguments, "Cannot read from Iceberg: its metadata is malformed: %v", problem)
	}
}

// Explain gives an error a code, and takes out any secret that a server has repeated.
func (s Source) Explain(err error) error {
	var exception *cherr.Error
	if err == nil || errors.As(err, &exception) {
		return err
	}
	text, code := err.Error(), cherr.BadArguments
	_, clientSecret, _ := strings.Cut(s.Catalog.Credential, ":")
	words := append(strings.Fields(s.Catalog.Header), "")
	storage, headerToken := s.Catalog.Storage, words[max(0, len(words)-2)]
	for _, secret := range []string{storage.SecretKey, storage.SessionToken, s.Catalog.Credential, clientSecret, headerToken} {
		if len(secret) > 3 {
			text = strings.ReplaceAll(text, secret, "[HIDDEN]")
		}
	}
	if errors.Is(err, lake.ErrNoTable) {
		code = cherr.UnknownTable
	} else if errors.As(err, new(*fs.PathError)) {
		code = cherr.S3Error
	}
	return cherr.New(code, "Cannot read from Iceberg: %s", text)
}

// List returns the names of a catalog's tables.
func List(ctx context.Context, given map[string]string) (names []string, err error) {
	s, err := ParseSource(given)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, MetadataTimeout)
	defer cancel()
	err = s.InCatalog(ctx, func(c *lake.Catalog) (err error) {
		names, err = c.Tables(ctx)
		return err
	})
	return names, s.Explain(err)
}

// Reach returns an error unless a catalog answers to these settings.
func Reach(ctx context.Context, given map[string]string) error {
	s, err := ParseSource(given)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, MetadataTimeout)
	defer cancel()
	return s.Explain(s.InCatalog(ctx, func(*lake.Catalog) error { return nil }))
}

// Snapshots returns the ids of a table's current snapshot and of its retained ancestors, the newest first.
func Snapshots(ctx context.Context, given map[string]string) (ids []int64, err error) {
	s, err := ParseSource(given)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, MetadataTimeout)
	defer cancel()
	t, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	for snapshot := range Ancestry(t.Metadata()) {
		ids = append(ids, snapshot.SnapshotID)
	}
	return ids, nil
}

// Ancestry yields the current snapshot and its retained ancestors, the newest first.
func Ancestry(m table.Metadata) iter.Seq[*table.Snapshot] {
	return func(yield func(*table.Snapshot) bool) {
		s := m.CurrentSnapshot()
		for left := len(m.Snapshots()); left > 0 && s != nil && yield(s) && s.ParentSnapshotID != nil; left-- {
			s = m.SnapshotByID(*s.ParentSnapshotID)
		}
	}
}
