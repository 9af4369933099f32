// Package lake opens Iceberg tables in S3, by their location or through a REST catalog. It uses only the credentials
// that it is given or that the catalog gives out, and no local file.
package lake

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	icebergio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
)

// Table is one state of a table, and its files.
type Table struct {
	*table.Table
	Files *Files
}

func newTable(name table.Identifier, m table.Metadata, metadataFile string, files *Files, catalog table.CatalogIO) *Table {
	return &Table{table.New(name, m, metadataFile, func(context.Context) (icebergio.IO, error) { return files, nil }, catalog), files}
}

// bucketInHost finds a bucket's name before an S3 service's.
var bucketInHost = regexp.MustCompile(`^(.+)\.(s3[.-].+)$`)

// ParseURL reads an address as ClickHouse does, and returns its endpoint and s3://bucket/key.
func ParseURL(address string) (endpoint, location string, err error) {
	u, err := url.Parse(address)
	if err != nil || u.User != nil || u.RawQuery != "" || u.Host == "" || u.Scheme != "s3" && u.Scheme != "http" && u.Scheme != "https" {
		// The address is not repeated, since it may hold a secret.
		return "", "", errors.New("an Iceberg table's address must be s3://bucket/path or http(s)://host/bucket/path, without a user or a query")
	}
	key := strings.TrimRight(u.Path, "/")
	if u.Scheme == "s3" {
		return "", "s3://" + u.Host + key, nil
	}
	if m := bucketInHost.FindStringSubmatch(u.Host); m != nil {
		return u.Scheme + "://" + m[2], "s3://" + m[1] + key, nil
	}
	return u.Scheme + "://" + u.Host, "s3:/" + key, nil
}

// ErrNoTable means that a location has no metadata, or a catalog no such table.
var ErrNoTable = errors.New("there is no such Iceberg table")

// metadataName matches v7.metadata.json and 00007-<uuid>.metadata.json, compressed or not.
var metadataName = regexp.MustCompile(`^v?(\d+)(-[^/]*|\.gz)?\.metadata\.json(\.gz)?$`)

// Newest returns the metadata file of a location that has the highest version.
func (f *Files) Newest(location string) (string, error) {
	var newest []string
	var highest uint64
	err := f.WalkDir(location+"/metadata", func(name string, _ fs.DirEntry, _ error) error {
		if m := metadataName.FindStringSubmatch(strings.TrimPrefix(name, location+"/metadata/")); m != nil {
			if version, _ := strconv.ParseUint(m[1], 10, 64); version > highest {
				newest, highest = []string{name}, version
			} else if version == highest {
				newest = append(newest, name)
			}
		}
		return nil
	})
	switch {
	case err != nil:
		return "", err
	case len(newest) == 0:
		return "", fmt.Errorf("%w at %s", ErrNoTable, location)
	case len(newest) > 1:
		return "", fmt.Errorf("%s and %s have the same version, and only the table's catalog knows which was committed", newest[0], newest[1])
	}
	return newest[0], nil
}

// Hinted returns the metadata file that a location's version-hint.text names.
func (f *Files) Hinted(location string) (string, error) {
	content, err := f.ReadFile(location + "/metadata/version-hint.text")
	hint := strings.TrimSpace(string(content))
	if _, err := strconv.ParseUint(hint, 10, 64); err == nil {
		hint = "v" + hint
	}
	return location + "/metadata/" + strings.TrimSuffix(hint, ".metadata.json") + ".metadata.json", err
}

// OpenFile returns the state that a metadata file holds of the table at a location. catalog takes its commits, and may be nil.
func (f *Files) OpenFile(location, metadataFile string, catalog table.CatalogIO) (*Table, error) {
	content, err := f.ReadFile(metadataFile)
	if err != nil {
		return nil, err
	}
	if unpacked, notGzip := gzip.NewReader(bytes.NewReader(content)); notGzip == nil {
		content, err = readMetadata(unpacked)
	}
	var m table.Metadata
	if err == nil {
		m, err = table.ParseMetadataBytes(content)
	}
	if err != nil {
		return nil, failure("read", metadataFile, err)
	}
	files := *f
	files.written, files.moved = strings.TrimRight(m.Location(), "/"), location
	return newTable(table.Identifier{location}, m, metadataFile, &files, catalog), nil
}
