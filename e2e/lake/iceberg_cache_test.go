package lake

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/tidehouse/tidehouse/e2e/harness"
)

var accessKeyInHeader = regexp.MustCompile(`Credential=(\w+)/`)

// sameETagS3 starts an S3 server that gives each access key its own objects, all with one ETag and time. It counts the GETs
// of all but metadata files.
func sameETagS3(t *testing.T, byKey map[string]LakeFiles) (address string, fetches *atomic.Int64) {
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

func TestCachesOfOutsideFilesKeepSourcesAndCredentialsApart(t *testing.T) {
	t.Parallel()
	e, w := DefaultCluster(t).Endpoint, NewWarehouse(t, NewStorage(t))
	it, other := w.Create("t"), w.Create("other")
	it.Add(`{"id": 1, "kind": "a"}`)
	original, dataFile := it.Objects()
	metadataFile, manifestList := strings.TrimPrefix(it.MetadataLocation(), it.Location()+"/"), URLPath(it.CurrentSnapshot().ManifestList)

	// Under the same names, one copy has other rows in the data file, and one has a further file in the list of manifests.
	other.Add(`{"id": 20, "kind": "a"}`, `{"id": 30, "kind": "a", "score": 1.5}`)
	otherFiles, otherDataFile := other.Objects()
	otherRows := maps.Clone(original)
	otherRows[dataFile] = otherFiles[otherDataFile]
	it.Add(`{"id": 400, "kind": "a"}`)
	otherList, _ := it.Objects()
	otherList[manifestList] = otherList[URLPath(it.CurrentSnapshot().ManifestList)]
	const text = "/bucket/rows.jsonl"
	original[text], otherRows[text] = []byte(`{"salary": 1}`), []byte("{\"word\": \"a\"}\n{\"word\": \"b\"}")

	first, firstFetches := sameETagS3(t, map[string]LakeFiles{"ann": original, "bob": otherRows, "eve": otherList})
	second, _ := sameETagS3(t, map[string]LakeFiles{"ann": otherRows, "eve": otherList})
	sum := func(server, key string) string {
		return fmt.Sprintf("SELECT sum(id) FROM icebergS3('%s%s', '%s', 'secret', 'Parquet', "+
			"SETTINGS iceberg_metadata_file_path = '%s', storage_region = 'r')",
			server, URLPath(it.Location()), key, metadataFile)
	}
	file := func(server, path, key string) string {
		return fmt.Sprintf("s3('%s%s', '%s', 'secret')", server, path, key)
	}
	page := func(key string) string {
		return fmt.Sprintf("url('%s%s', 'JSONEachRow', headers('Tenant' = '%s'))", first, text, key)
	}
	WantResult(t, e, sum(first, "ann"), "1")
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
				Run(t, e, c.before)
			}
			WantResult(t, e, c.sql, c.want)
		})
	}
	firstFetches.Store(0)
	WantResult(t, e, sum(first, "ann"), "1")
	Equal(t, "manifests and data files that a second read fetched", firstFetches.Load(), 0)
	WantRefusal(t, e, "SELECT 1 FROM "+file(first, dataFile, "ann")+" SETTINGS use_parquet_metadata_cache = 1", CodeNotImplemented)
}
