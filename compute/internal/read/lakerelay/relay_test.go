package lakerelay

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRelayPassesRangesAndErrorsOnlyForItsOwnTokens(t *testing.T) {
	s3 := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/bucket/t/a b" {
			http.Error(w, "<Error><Code>NoSuchKey</Code></Error>", http.StatusNotFound)
			return
		}
		w.Header().Set("ETag", `"tag"`)
		http.ServeContent(w, r, "", time.Unix(1e9, 0), strings.NewReader("0123456789"))
	}))
	defer s3.Close()
	relay, err := Start()
	check(t, err)
	defer relay.Close()
	address, token, err := relay.Route(&clusterv1.LakeFiles{Endpoint: s3.URL, Region: "r", Bucket: "bucket", Folder: "t"})
	check(t, err)
	ask := func(method, path, token, ifMatch string) *httptest.ResponseRecorder {
		r, w := httptest.NewRequest(method, address+path, nil), httptest.NewRecorder()
		r.Header = http.Header{"X-Amz-Security-Token": {token}, "Range": {"bytes=2-4"}, "If-Match": {ifMatch}}
		relay.ServeHTTP(w, r)
		return w
	}
	etag := ask(http.MethodHead, "/a%20b", token, "").Header().Get("ETag")
	if w := ask(http.MethodGet, "/a%20b", token, etag); w.Body.String() != "234" || w.Header().Get("ETag") != etag || etag == `"tag"` {
		t.Errorf("got %q with the headers %v, after the ETag %s", w.Body, w.Header(), etag)
	}
	for name, c := range map[string]struct {
		got  *httptest.ResponseRecorder
		want int
	}{
		"a changed file":  {ask(http.MethodGet, "/a%20b", token, `"other"`), http.StatusPreconditionFailed},
		"a missing file":  {ask(http.MethodGet, "/none", token, ""), http.StatusNotFound},
		"no token":        {ask(http.MethodGet, "/a%20b", "", ""), http.StatusForbidden},
		"a damaged token": {ask(http.MethodGet, "/a%20b", token[4:], ""), http.StatusForbidden},
		"a write":         {ask(http.MethodPut, "/a%20b", token, ""), http.StatusForbidden},
	} {
		if c.got.Code != c.want {
			t.Errorf("%s: got HTTP %d, want %d", name, c.got.Code, c.want)
		}
	}
}

func TestRelayReachesOnlyTheTrustedServerOfItsToken(t *testing.T) {
	unwanted := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was asked for %s", r.Host, r.URL) })
	other, untrusted := httptest.NewServer(unwanted), httptest.NewTLSServer(unwanted)
	defer other.Close()
	defer untrusted.Close()
	redirecting := httptest.NewServer(http.RedirectHandler(other.URL+"/bucket/t/f", http.StatusTemporaryRedirect))
	defer redirecting.Close()
	relay, err := Start()
	check(t, err)
	defer relay.Close()
	for endpoint, want := range map[string]string{redirecting.URL: "Redirect", untrusted.URL: "certificate"} {
		_, token, err := relay.Route(&clusterv1.LakeFiles{
			Endpoint: endpoint, Region: "r", Bucket: "bucket", Folder: "t", AccessKey: "key", SecretKey: "hush", SessionToken: "hush",
		})
		check(t, err)
		r, w := httptest.NewRequest(http.MethodGet, other.URL+"/bucket/t/f", nil), httptest.NewRecorder()
		r.Header.Set("X-Amz-Security-Token", token)
		relay.ServeHTTP(w, r)
		if text := w.Body.String(); w.Code < http.StatusBadRequest || !strings.Contains(text, want) || strings.Contains(text, "hush") {
			t.Errorf("got HTTP %d and %s, want an error with %q and no secret", w.Code, text, want)
		}
	}
}

func TestMetadataChangesOnlyInItsUUID(t *testing.T) {
	const id = "11111111-2222-3333-4444-555555555555"
	const metadata = `{"current-snapshot-id": 9007199254740993, "location": "s3://b/` + id + `", "table-uuid": "` + id + `"}`
	one, err := withScopedUUID([]byte(metadata), "one")
	check(t, err)
	two, err := withScopedUUID([]byte(metadata), "two")
	check(t, err)
	if text := string(one); bytes.Equal(one, two) || strings.Count(text, id) != 1 || !strings.Contains(text, "9007199254740993") {
		t.Errorf("got %s and %s", one, two)
	}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err = packer.Write([]byte(metadata))
	check(t, err)
	check(t, packer.Close())
	repacked, err := withScopedUUID(packed.Bytes(), "one")
	check(t, err)
	plain, err := gzip.NewReader(bytes.NewReader(repacked))
	check(t, err)
	if got, err := io.ReadAll(plain); !bytes.Equal(got, one) {
		t.Errorf("compressed, it became %s (%v)", got, err)
	}
	if _, err := withScopedUUID([]byte("[]"), "one"); err == nil {
		t.Error("an array passed for metadata")
	}
}
