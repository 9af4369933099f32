// Package lakerelay stands between the engine and the S3 servers of Iceberg tables, so that readers never share cached files.
//
// The engine knows a cached file by its path and ETag, and cached metadata by its path and the table's UUID. Any server can
// claim all three. The relay therefore puts into each ETag and UUID a secret scope, which differs by server and reader.
package lakerelay

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/minio/minio-go/v7"
	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/net/loopback"
	"github.com/tidehouse/tidehouse/internal/storage/lake"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// Relay is a loopback S3 server that only reads. It keeps no state: each request brings its source, sealed, as its session token.
type Relay struct {
	server   *loopback.Server
	sealer   cipher.AEAD
	scopeKey []byte
}

// Start returns a running relay. The caller closes it.
func Start() (*Relay, error) {
	keys := make([]byte, 64)
	rand.Read(keys)
	block, err := aes.NewCipher(keys[:32])
	if err != nil {
		return nil, err
	}
	r := &Relay{scopeKey: keys[32:]}
	if r.sealer, err = cipher.NewGCMWithRandomNonce(block); err != nil {
		return nil, err
	}
	if r.server, err = loopback.Serve(r); err != nil {
		return nil, err
	}
	return r, nil
}

// Close stops serving, and waits for the requests to stop.
func (r *Relay) Close() { r.server.Close() }

// Route returns the address and the session token with which the engine reads a table. The token is as secret as the table's keys.
func (r *Relay) Route(source *clusterv1.LakeFiles) (address, token string, err error) {
	plain, err := proto.Marshal(source)
	u := url.URL{Scheme: "http", Host: r.server.Addr(), Path: "/" + source.Bucket + "/" + source.Folder}
	return u.String(), base64.RawURLEncoding.EncodeToString(r.sealer.Seal(nil, nil, plain, nil)), err
}

func (r *Relay) sourceOf(req *http.Request) (*clusterv1.LakeFiles, error) {
	sealed, err := base64.RawURLEncoding.DecodeString(req.Header.Get("X-Amz-Security-Token"))
	if err != nil {
		return nil, err
	}
	plain, err := r.sealer.Open(nil, nil, sealed, nil)
	if err != nil {
		return nil, err
	}
	source := &clusterv1.LakeFiles{}
	return source, proto.Unmarshal(plain, source)
}

// scope returns a text that stands for a reader of a bucket, and that nobody else can work out.
func (r *Relay) scope(source *clusterv1.LakeFiles, bucket string) string {
	mac := hmac.New(sha256.New, r.scopeKey)
	fmt.Fprintf(mac, "%x %q %q", source.Reader, source.Endpoint, bucket)
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// ServeHTTP answers the engine's GET or HEAD of a file.
func (r *Relay) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	source, err := r.sourceOf(req)
	bucket, key, _ := strings.Cut(strings.TrimPrefix(req.URL.Path, "/"), "/")
	if err != nil || key == "" || req.Method != http.MethodGet && req.Method != http.MethodHead {
		refuse(w, minio.ErrorResponse{StatusCode: http.StatusForbidden, Code: "AccessDenied", Message: "Only the engine may read here"})
		return
	}
	files, err := lake.NewFiles(req.Context(), lake.Access{
		Endpoint: source.Endpoint, Region: source.Region,
		AccessKey: source.AccessKey, SecretKey: source.SecretKey, SessionToken: source.SessionToken,
	})
	switch scope := r.scope(source, bucket); {
	case err != nil:
	case source.UniqueName && key == strings.TrimPrefix(source.Folder+"/"+source.MetadataFile, "/"):
		err = serveMetadata(w, req, files, "s3://"+bucket+"/"+key, scope)
	default:
		err = serveFile(w, req, files, bucket, key, scope)
	}
	if err != nil {
		refuse(w, err)
	}
}

// serveFile passes a request on. It returns an error only if nothing has been sent.
func serveFile(w http.ResponseWriter, req *http.Request, files *lake.Files, bucket, key, scope string) (err error) {
	var object lake.Object
	if req.Method == http.MethodHead {
		object, err = files.Head(bucket, key)
	} else {
		object, err = files.Get(bucket, key, req.Header.Get("Range"), strings.Replace(req.Header.Get("If-Match"), scope, "", 1))
	}
	if err != nil {
		return err
	}
	defer object.Body.Close()
	header := w.Header()
	header.Set("Content-Type", "application/octet-stream")
	header.Set("Last-Modified", object.LastModified.UTC().Format(http.TimeFormat))
	if object.Size >= 0 {
		header.Set("Content-Length", strconv.FormatInt(object.Size, 10))
	}
	if object.ETag != "" { // Without one the engine caches nothing.
		header.Set("ETag", `"`+scope+object.ETag+`"`)
	}
	if object.Range != "" {
		header.Set("Content-Range", object.Range)
		w.WriteHeader(http.StatusPartialContent)
	}
	if _, err := io.Copy(w, object.Body); err != nil {
		panic(http.ErrAbortHandler) // The engine asks again for the rest.
	}
	return nil
}

// refuse answers with the S3 server's error, or else with one that the engine tries again.
func refuse(w http.ResponseWriter, err error) {
	answer, ok := errors.AsType[minio.ErrorResponse](err)
	if !ok || answer.StatusCode < http.StatusBadRequest {
		answer = minio.ErrorResponse{StatusCode: http.StatusServiceUnavailable, Code: "ServiceUnavailable", Message: err.Error()}
	}
	w.Header().Set("Content-Type", "application/xml")
	w.WriteHeader(answer.StatusCode)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", html.EscapeString(answer.Code),
		html.EscapeString(answer.Message))
}
