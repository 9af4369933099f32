package objstore

// These tests give the store the replies that S3 documents and that the servers under e2e never send.

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// script is a server without a socket. For nil, it never replies.
type script func(*http.Request) *http.Response

func (s script) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body != nil {
		_, _ = io.Copy(io.Discard, r.Body)
	}
	if resp := s(r); resp != nil {
		return resp, nil
	}
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func (s script) store(t *testing.T, creds *credentials.Credentials) *Store {
	if creds == nil {
		creds = credentials.NewStaticV4("key", "secret", "")
	}
	store, err := newStore(address{host: "127.0.0.1", bucket: "bucket", secure: true}, "s3://bucket", "us-east-1", creds, s)
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func reply(status int, body string) *http.Response {
	w := httptest.NewRecorder()
	w.Header().Set("Last-Modified", time.Unix(1, 0).UTC().Format(http.TimeFormat))
	w.WriteHeader(status)
	w.Body.WriteString(body)
	return w.Result()
}

func failure(status int, code string) *http.Response {
	return reply(status, "<Error><Code>"+code+"</Code><Message>No.</Message></Error>")
}

// trickle is a reply of blanks, each after a pause, and then a text.
func trickle(r *http.Request, blanks int, pause time.Duration, text string) *http.Response {
	body, w := io.Pipe()
	go func() {
		for range blanks {
			select {
			case <-time.After(pause):
				_, _ = io.WriteString(w, " ")
			case <-r.Context().Done():
				w.CloseWithError(r.Context().Err())
				return
			}
		}
		_, _ = io.WriteString(w, text)
		w.Close()
	}()
	resp := reply(http.StatusOK, "")
	resp.Body = body
	return resp
}

func TestAConditionalWriteIsRepeatedAfterAConflict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for last, want := range map[int]string{http.StatusOK: "<nil>", http.StatusPreconditionFailed: ErrExists.Error(), http.StatusConflict: "No."} {
			tries := 0
			s := script(func(r *http.Request) *http.Response {
				if tries++; tries < 3 || last == http.StatusConflict || r.Header.Get("If-None-Match") != "*" {
					return failure(http.StatusConflict, "ConditionalRequestConflict")
				}
				return reply(last, "")
			}).store(t, nil)
			if err := s.Create(t.Context(), "key", &storev1.Identity{}); !strings.HasSuffix(fmt.Sprint(err), want) {
				t.Errorf("conflicts and then %d: got %v", last, err)
			}
		}
	})
}

func TestARequestWithoutAReplyIsRepeatedUntilADeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for silent, succeeds := range map[int]bool{2: true, 100: false} {
			tries := 0
			s := script(func(*http.Request) *http.Response {
				if tries++; tries <= silent {
					return nil
				}
				return reply(http.StatusOK, "x")
			}).store(t, nil)
			began := time.Now()
			body, err := s.Range(t.Context(), "key", 0, 1)
			if err == nil {
				body.Close()
			}
			if (err == nil) != succeeds || time.Since(began) > stallTimeout {
				t.Errorf("a read after %d silences took %v: %v", silent, time.Since(began), err)
			}
			tries, began = 0, time.Now()
			if err := s.Upload(t.Context(), "key", strings.NewReader("x"), 1); (err == nil) != succeeds || time.Since(began) > 2*stallTimeout {
				t.Errorf("an upload after %d silences took %v: %v", silent, time.Since(began), err)
			}
		}
	})
}

func TestCompletingAnUpload(t *testing.T) {
	const done = "<CompleteMultipartUploadResult><Bucket>bucket</Bucket></CompleteMultipartUploadResult>"
	forgotten := func(*http.Request, int) *http.Response { return failure(http.StatusNotFound, "NoSuchUpload") }
	for name, c := range map[string]struct {
		complete   func(r *http.Request, try int) *http.Response
		made, want bool
	}{
		"takes minutes": {func(r *http.Request, _ int) *http.Response { return trickle(r, 30, 10*time.Second, done) }, true, true},
		"stalls":        {func(r *http.Request, _ int) *http.Response { return trickle(r, 1, time.Hour, done) }, false, false},
		"fails with 200": {func(*http.Request, int) *http.Response {
			return failure(http.StatusOK, "InternalError")
		}, false, false},
		"fails with 200 once": {func(_ *http.Request, try int) *http.Response {
			if try == 1 {
				return failure(http.StatusOK, "InternalError")
			}
			return reply(http.StatusOK, done)
		}, true, true},
		"is cut short": {func(*http.Request, int) *http.Response {
			resp := reply(http.StatusOK, "")
			resp.Body = io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))
			return resp
		}, true, true},
		"is claimed but not done":                {func(*http.Request, int) *http.Response { return reply(http.StatusOK, done) }, false, false},
		"was done by a try whose reply was lost": {forgotten, true, true},
		"was aborted, over an earlier object":    {forgotten, false, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			mark, tries := "earlier", 0
			s := script(func(r *http.Request) *http.Response {
				switch post := r.Method == http.MethodPost; {
				case post && r.URL.Query().Has("uploads"):
					if c.made {
						mark = r.Header.Get("X-Amz-Meta-" + uploadMark)
					}
					return reply(http.StatusOK, "<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>")
				case post:
					tries++
					return c.complete(r, tries)
				}
				resp := reply(http.StatusOK, "<ListMultipartUploadsResult/>")
				resp.Header.Set("X-Amz-Meta-"+uploadMark, mark)
				return resp
			}).store(t, nil)
			const size = pieceBytes + 1
			if err := s.Stream(t.Context(), "key", bytes.NewReader(make([]byte, size)), size); (err == nil) != c.want {
				t.Errorf("if it %s: got %v", name, err)
			}
		})
	}
}

func TestAListingMayTakeAnyTimeButNotStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for pause, want := range map[time.Duration]error{stallTimeout / 2: nil, time.Hour: errStalled} {
			s := script(func(r *http.Request) *http.Response {
				token := r.URL.Query().Get("continuation-token") + "k"
				return trickle(r, 1, pause, fmt.Sprintf("<ListBucketResult><Contents><Key>%s</Key></Contents><IsTruncated>%t</IsTruncated>"+
					"<NextContinuationToken>%[1]s</NextContinuationToken></ListBucketResult>", token, len(token) < 5))
			}).store(t, nil)
			keys := 0
			if err := s.List(t.Context(), "", func(string, int64) { keys++ }); !errors.Is(err, want) || err == nil && keys != 5 {
				t.Errorf("with %v for a page: %d keys (%v)", pause, keys, err)
			}
		}
	})
}

func TestUploadsAreListedPageByPage(t *testing.T) {
	for _, markers := range []bool{true, false} {
		var aborted []string
		s := script(func(r *http.Request) *http.Response {
			if r.Method == http.MethodDelete {
				aborted = append(aborted, r.URL.Query().Get("uploadId"))
				return failure(http.StatusNotFound, "NoSuchUpload")
			}
			id, next := r.URL.Query().Get("upload-id-marker")+"1", ""
			if markers {
				next = "<NextKeyMarker>key</NextKeyMarker><NextUploadIdMarker>" + id + "</NextUploadIdMarker>"
			}
			return reply(http.StatusOK, fmt.Sprintf("<ListMultipartUploadsResult><Upload><Key>key</Key><UploadId>%s</UploadId></Upload>"+
				"<IsTruncated>%t</IsTruncated>%s</ListMultipartUploadsResult>", id, len(id) < 3, next))
		}).store(t, nil)
		err := s.abortUploads(t.Context(), "", "", func(string) bool { return true })
		if (err == nil) != markers || markers && !slices.Equal(aborted, []string{"1", "11", "111"}) {
			t.Errorf("with markers %t: aborted %q (%v)", markers, aborted, err)
		}
	}
}

func TestA403SaysWhatToMend(t *testing.T) {
	for code, want := range map[string]string{"RequestTimeTooSkewed": "clock", "AccessDenied": "s3:ListBucket", "SignatureDoesNotMatch": "AWS_SECRET_ACCESS_KEY"} {
		s := script(func(*http.Request) *http.Response { return failure(http.StatusForbidden, code) }).store(t, nil)
		err := s.Read(t.Context(), "key", &storev1.Identity{})
		if !strings.Contains(fmt.Sprint(err), want) || errors.Is(err, ErrDenied) != (want != "clock") {
			t.Errorf("%s: got %v", code, err)
		}
	}
}

// role gives its tokens in turn. An empty one is a failure.
type role struct {
	tokens []string
	due    bool
}

func (r *role) Retrieve() (credentials.Value, error) { return r.RetrieveWithCredContext(nil) }
func (r *role) IsExpired() bool                      { return r.due }
func (r *role) RetrieveWithCredContext(*credentials.CredContext) (credentials.Value, error) {
	token := r.tokens[0]
	if r.tokens = r.tokens[min(1, len(r.tokens)-1):]; token == "" {
		return credentials.Value{}, errors.New("no answer")
	}
	return credentials.Value{AccessKeyID: "key", SecretAccessKey: "secret", SessionToken: token, SignerType: credentials.SignatureV4}, nil
}

func TestARolesKeysLastUntilS3RefusesThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for name, r := range map[string]*role{
			"expired early":  {tokens: []string{"old", "", "good"}},
			"cannot renew":   {tokens: []string{"good", ""}, due: true},
			"renewed on due": {tokens: []string{"old", "good"}, due: true},
		} {
			s := script(func(r *http.Request) *http.Response {
				switch r.Header.Get("X-Amz-Security-Token") {
				case "good":
					return reply(http.StatusOK, "")
				case "old":
					return failure(http.StatusBadRequest, "ExpiredToken")
				}
				return failure(http.StatusForbidden, "AccessDenied")
			}).store(t, credentials.New(&lastGoodKeys{Chain: credentials.Chain{Providers: []credentials.Provider{r}}}))
			for range 2 {
				if err := s.Write(t.Context(), "key", &storev1.Identity{}); err != nil {
					t.Errorf("%s: %v", name, err)
				}
			}
		}
	})
}
