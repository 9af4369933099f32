package lake

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	icebergio "github.com/apache/iceberg-go/io"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// Access is how to reach a table's S3. Without keys, requests are not signed: a process's own credentials are never used.
type Access struct {
	// Endpoint is http(s)://host[:port]; empty for AWS.
	Endpoint, Region                   string
	AccessKey, SecretKey, SessionToken string
}

// transport carries all requests to lakes and their catalogs.
var transport = &http.Transport{
	Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: 3 * time.Second, KeepAlive: 15 * time.Second}).DialContext,
	TLSHandshakeTimeout: 10 * time.Second, ResponseHeaderTimeout: time.Minute, IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: 16,
	DisableCompression: true,
}

// clients are kept for what they have learned of their buckets' regions. New fails only for a size below one.
var clients, _ = lru.New[Access, *minio.Client](64)

// Files is iceberg-go's file IO, for names of the form s3://bucket/key and no others. It is safe for concurrent use.
type Files struct {
	ctx    context.Context // iceberg-go's calls have none.
	client *minio.Client
	access Access
	// Names below written are found below moved, if a table was copied.
	written, moved string
}

var (
	_ icebergio.WriteFileIO = (*Files)(nil)
	_ icebergio.ReadFileIO  = (*Files)(nil)
	_ icebergio.ListableIO  = (*Files)(nil)
)

// NewFiles returns an IO that works until ctx ends.
func NewFiles(ctx context.Context, a Access) (*Files, error) {
	u, err := url.Parse(cmp.Or(a.Endpoint, "https://s3.amazonaws.com"))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil {
		return nil, errors.New("an S3 endpoint must be http(s)://host[:port]")
	}
	a.Endpoint = u.Scheme + "://" + u.Host
	client, known := clients.Get(a)
	if !known {
		client, err = minio.New(u.Host, &minio.Options{
			Creds: credentials.NewStaticV4(a.AccessKey, a.SecretKey, a.SessionToken), Secure: u.Scheme == "https", Region: a.Region,
			Transport: transport, MaxRetries: 3,
		})
		if err != nil {
			return nil, err
		}
		clients.Add(a, client)
	}
	return &Files{ctx: ctx, client: client, access: a}, nil
}

// Access returns what the files are reached with, which a catalog may have given out.
func (f *Files) Access() Access { return f.access }

// Split returns where a file is.
func (f *Files) Split(name string) (bucket, key string, err error) {
	if rest, ok := strings.CutPrefix(name, f.written); ok && f.written != "" && (rest == "" || rest[0] == '/') {
		name = f.moved + rest
	}
	scheme, rest, _ := strings.Cut(name, "://")
	if bucket, key, _ = strings.Cut(rest, "/"); scheme != "s3" && scheme != "s3a" && scheme != "s3n" || bucket == "" {
		return "", "", fmt.Errorf("%s is not in S3", name)
	}
	return bucket, key, nil
}

// URL returns the address at which ClickHouse finds a file or folder.
func (f *Files) URL(name string) (string, error) {
	bucket, key, err := f.Split(name)
	return f.access.Endpoint + (&url.URL{Path: "/" + bucket + "/" + key}).EscapedPath(), err
}

func failure(op, name string, err error) error {
	if err == nil {
		return nil
	}
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		err = fs.ErrNotExist
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}

// Open returns a file that is fetched as it is read.
func (f *Files) Open(name string) (icebergio.File, error) {
	object, err := f.get(name)
	if err != nil {
		return nil, err
	}
	info, err := object.Stat()
	if err != nil {
		object.Close()
		return nil, failure("open", name, err)
	}
	return file{object, fileInfo{info}}, nil
}

func (f *Files) get(name string) (*minio.Object, error) {
	bucket, key, err := f.Split(name)
	if err != nil {
		return nil, err
	}
	object, err := f.client.GetObject(f.ctx, bucket, key, minio.GetObjectOptions{})
	return object, failure("open", name, err)
}

// ReadFile fetches a file of metadata with one request.
func (f *Files) ReadFile(name string) ([]byte, error) {
	object, err := f.get(name)
	if err != nil {
		return nil, err
	}
	defer object.Close()
	content, err := readMetadata(object)
	return content, failure("read", name, err)
}

// WriteFile stores a file.
func (f *Files) WriteFile(name string, content []byte) error {
	bucket, key, err := f.Split(name)
	if err == nil {
		_, err = f.client.PutObject(f.ctx, bucket, key, bytes.NewReader(content), int64(len(content)), minio.PutObjectOptions{})
	}
	return failure("write", name, err)
}

// Create returns a file that is held in memory, and stored when it is closed.
func (f *Files) Create(name string) (icebergio.FileWriter, error) {
	return &newFile{files: f, name: name}, nil
}

// Remove deletes a file, if it exists.
func (f *Files) Remove(name string) error {
	bucket, key, err := f.Split(name)
	if err == nil {
		err = f.client.RemoveObject(f.ctx, bucket, key, minio.RemoveObjectOptions{})
	}
	return failure("remove", name, err)
}

// WalkDir visits the files below a folder, and no folders.
func (f *Files) WalkDir(root string, visit fs.WalkDirFunc) error {
	root = strings.TrimRight(root, "/") + "/"
	bucket, prefix, err := f.Split(root)
	if err != nil {
		return err
	}
	for object := range f.client.ListObjectsIter(f.ctx, bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		if object.Err != nil {
			return failure("list", root, object.Err)
		}
		if strings.HasSuffix(object.Key, "/") {
			continue
		}
		if err := visit(root+strings.TrimPrefix(object.Key, prefix), fs.FileInfoToDirEntry(fileInfo{object}), nil); errors.Is(err, fs.SkipAll) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return f.ctx.Err()
}

type file struct {
	*minio.Object
	info fileInfo
}

func (f file) Stat() (fs.FileInfo, error) { return f.info, nil }

type fileInfo struct{ object minio.ObjectInfo }

func (i fileInfo) Name() string       { return path.Base(i.object.Key) }
func (i fileInfo) Size() int64        { return i.object.Size }
func (i fileInfo) Mode() fs.FileMode  { return 0o444 }
func (i fileInfo) ModTime() time.Time { return i.object.LastModified }
func (i fileInfo) IsDir() bool        { return false }
func (i fileInfo) Sys() any           { return i.object }

type newFile struct {
	bytes.Buffer
	files  *Files
	name   string
	closed bool
}

func (n *newFile) Close() error {
	if n.closed {
		return nil
	}
	n.closed = true
	return n.files.WriteFile(n.name, n.Bytes())
}

// maxMetadataBytes bounds a file that is read whole.
const maxMetadataBytes = 256 << 20

func readMetadata(r io.Reader) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(r, maxMetadataBytes+1))
	if len(content) > maxMetadataBytes {
		return nil, fmt.Errorf("it has more than %d bytes", maxMetadataBytes)
	}
	return content, err
}
