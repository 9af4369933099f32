package e2e

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/storage/lake"
)

// objects are a bucket's files, by the path of their URL.
type objects map[string][]byte

var accessKeyInHeader = regexp.MustCompile(`Credential=(\w+)/`)

// sameETagS3 starts an S3 server that gives each access key its own objects, all with one ETag and time. It counts the GETs
// of all but metadata files.
func sameETagS3(t *testing.T, byKey map[string]objects) (address string, fetches *atomic.Int64) {
	fetches = new(atomic.Int64)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("Tenant")
		if m := accessKeyInHeader.FindStringSubmatch(r.Header.Get("Authorization")); m != nil {
			key = m[1]
		}
		content, found := byKey[key][r.URL.Path]
		if !found {
			http.Error(w, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
			return
		}
		if r.Method == http.MethodGet && !strings.HasSuffix(r.URL.Path, ".metadata.json") {
			fetches.Add(1)
		}
		w.Header().Set("ETag", `"0123456789abcdef0123456789abcdef"`)
		http.ServeContent(w, r, "", time.Unix(1e9, 0), bytes.NewReader(content))
	}))
	t.Cleanup(server.Close)
	return server.URL, fetches
}

func urlPath(name string) string { return strings.TrimPrefix(name, "s3:/") }

// objects returns all the files of a table, and the path of one data file.
func (it *icebergTable) objects() (all objects, dataFile string) {
	io, err := it.FS(it.t.Context())
	check(it.t, err)
	all, files := objects{}, io.(*lake.Files)
	check(it.t, files.WalkDir(it.Location(), func(name string, _ fs.DirEntry, _ error) (err error) {
		if all[urlPath(name)], err = files.ReadFile(name); strings.HasSuffix(name, ".parquet") {
			dataFile = urlPath(name)
		}
		return err
	}))
	return all, dataFile
}

func TestCachesOfOutsideFilesKeepSourcesAndCredentialsApart(t *testing.T) {
	t.Parallel()
	e, w := stockCluster(t).Endpoint, newWarehouse(t, newStorage(t))
	it, other := w.create("t"), w.create("other")
	it.add(`{"id": 1, "kind": "a"}`)
	original, dataFile := it.objects()
	metadataFile, manifestList := strings.TrimPrefix(it.MetadataLocation(), it.Location()+"/"), urlPath(it.CurrentSnapshot().ManifestList)

	// Under the same names, one copy has other rows in the data file, and one has a further file in the list of manifests.
	other.add(`{"id": 20, "kind": "a"}`, `{"id": 30, "kind": "a", "score": 1.5}`)
	otherFiles, otherDataFile := other.objects()
	otherRows := maps.Clone(original)
	otherRows[dataFile] = otherFiles[otherDataFile]
	it.add(`{"id": 400, "kind": "a"}`)
	otherList, _ := it.objects()
	otherList[manifestList] = otherList[urlPath(it.CurrentSnapshot().ManifestList)]
	const text = "/bucket/rows.jsonl"
	original[text], otherRows[text] = []byte(`{"salary": 1}`), []byte("{\"word\": \"a\"}\n{\"word\": \"b\"}")

	first, firstFetches := sameETagS3(t, map[string]objects{"ann": original, "bob": otherRows, "eve": otherList})
	second, _ := sameETagS3(t, map[string]objects{"ann": otherRows, "eve": otherList})
	sum := func(server, key string) string {
		return fmt.Sprintf("SELECT sum(id) FROM icebergS3('%s%s', '%s', 'secret', 'Parquet', "+
			"SETTINGS iceberg_metadata_file_path = '%s', storage_region = 'r')",
			server, urlPath(it.Location()), key, metadataFile)
	}
	file := func(server, path, key string) string {
		return fmt.Sprintf("s3('%s%s', '%s', 'secret')", server, path, key)
	}
	page := func(key string) string {
		return fmt.Sprintf("url('%s%s', 'JSONEachRow', headers('Tenant' = '%s'))", first, text, key)
	}
	wantResult(t, e, sum(first, "ann"), "1")
	for _, c := range []struct{ what, before, sql, want string }{
		{"a data file of another server", "", sum(second, "ann"), "50"},
		{"a data file for other keys", "", sum(first, "bob"), "50"},
		{"manifests of another server", "", sum(second, "eve"), "401"},
		{"manifests for other keys", "", sum(first, "eve"), "401"},
		{"a footer", "SELECT * FROM " + file(first, dataFile, "ann"), "SELECT sum(id) FROM " + file(second, dataFile, "ann"), "50"},
		{"columns in S3", "DESCRIBE " + file(first, text, "ann"), "SELECT * FROM " + file(first, text, "bob"), "a\nb"},
		{"a count in S3", "SELECT count() FROM " + file(first, text, "bob"), "SELECT count() FROM " + file(first, text, "ann"), "1"},
		{"columns at a URL", "DESCRIBE " + page("ann"), "SELECT * FROM " + page("bob"), "a\nb"},
		{"a count at a URL", "SELECT count() FROM " + page("bob"), "SELECT count() FROM " + page("ann"), "1"},
	} {
		t.Run(c.what, func(t *testing.T) {
			if c.before != "" {
				run(t, e, c.before)
			}
			wantResult(t, e, c.sql, c.want)
		})
	}
	firstFetches.Store(0)
	wantResult(t, e, sum(first, "ann"), "1")
	equal(t, "manifests and data files that a second read fetched", firstFetches.Load(), 0)
	wantRefusal(t, e, "SELECT 1 FROM "+file(first, dataFile, "ann")+" SETTINGS use_parquet_metadata_cache = 1", codeNotImplemented)
}
