package objstore

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/tidehouse/tidehouse/internal/storage/seal"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// breaking ends the connection after a few bytes of the body.
type breaking struct {
	http.ResponseWriter
	after int
}

func (b breaking) Write(p []byte) (int, error) {
	if len(p) <= b.after {
		return b.ResponseWriter.Write(p)
	}
	_, _ = b.ResponseWriter.Write(p[:b.after])
	_ = http.NewResponseController(b.ResponseWriter).Flush()
	panic(http.ErrAbortHandler)
}

func TestDownloadsOutlastBodiesThatBreakOff(t *testing.T) {
	object, err := seal.Marshal(&storev1.Identity{ClusterId: "0123456789abcdefghijklmnopqrstuvwxyz"})
	if err != nil {
		t.Fatal(err)
	}
	var breaks, after atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if breaks.Add(-1) >= 0 {
			w = breaking{w, int(after.Load())}
		}
		http.ServeContent(w, r, "", time.Unix(1, 0), bytes.NewReader(object))
	}))
	defer server.Close()
	s, err := open(t.Context(), server.URL+"/bucket", "", "us-east-1", credentials.NewStaticV4("key", "secret", ""))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	for _, c := range []struct {
		breaks, after int64
		ranged, whole bool
	}{{3, 0, true, true}, {100, 2, true, false}, {100, 0, false, false}} {
		breaks.Store(c.breaks)
		after.Store(c.after)
		body, err := s.Range(t.Context(), "key", 5, 30)
		if err != nil {
			t.Fatal(err)
		}
		got, err := io.ReadAll(body)
		if body.Close(); (err == nil) != c.ranged || c.ranged && !bytes.Equal(got, object[5:35]) {
			t.Errorf("%+v: the range is %q (%v)", c, got, err)
		}
		breaks.Store(c.breaks)
		if err := s.Read(t.Context(), "key", &storev1.Identity{}); (err == nil) != c.whole {
			t.Errorf("%+v: reading the record gave %v", c, err)
		}
	}
}
