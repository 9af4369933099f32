package lake

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"strings"

	"github.com/minio/minio-go/v7"
)

// Upload stores a file of any size.
func (f *Files) Upload(name string, content io.Reader, size int64) error {
	bucket, key, err := f.Split(name)
	if err == nil {
		_, err = f.client.PutObject(f.ctx, bucket, key, content, size, minio.PutObjectOptions{})
	}
	return failure("write", name, err)
}

// Unfinished returns the names below a folder whose uploads have begun and not ended.
func (f *Files) Unfinished(folder string) (names []string, err error) {
	bucket, prefix, err := f.Split(folder + "/")
	if err != nil {
		return nil, err
	}
	for upload := range f.client.ListIncompleteUploads(f.ctx, bucket, prefix, true) {
		err = errors.Join(err, upload.Err)
		if upload.Err == nil {
			names = append(names, folder+"/"+strings.TrimPrefix(upload.Key, prefix))
		}
	}
	return names, failure("list the uploads in", folder, err)
}

// Abort ends the unfinished uploads of a file.
func (f *Files) Abort(name string) error {
	bucket, key, err := f.Split(name)
	if err == nil {
		err = f.client.RemoveIncompleteUpload(f.ctx, bucket, key)
	}
	return failure("abort the upload of", name, err)
}

// swap stores a file in place of the one with this ETag, or with "" of none. Otherwise its error is fs.ErrExist.
func (f *Files) swap(name, etag string, content []byte) error {
	bucket, key, err := f.Split(name)
	if err != nil {
		return err
	}
	var opts minio.PutObjectOptions
	if etag == "" {
		opts.SetMatchETagExcept("*")
	} else {
		opts.SetMatchETag(etag)
	}
	_, err = f.client.PutObject(f.ctx, bucket, key, bytes.NewReader(content), int64(len(content)), opts)
	if status := minio.ToErrorResponse(err).StatusCode; status == http.StatusPreconditionFailed || status == http.StatusConflict {
		err = fs.ErrExist
	}
	return failure("write", name, err)
}

// raiseHint makes a location's version-hint.text name at least a version. A writer that is late cannot lower it.
func (f *Files) raiseHint(location string, version uint64) error {
	name := location + "/metadata/version-hint.text"
	for range 10 {
		etag, hinted, err := f.readHint(name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) || hinted >= version {
			return err
		}
		if err := f.swap(name, etag, strconv.AppendUint(nil, version, 10)); !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return fmt.Errorf("%s keeps changing", name)
}

func (f *Files) readHint(name string) (etag string, version uint64, err error) {
	bucket, key, err := f.Split(name)
	if err != nil {
		return "", 0, err
	}
	body, info, _, err := minio.Core{Client: f.client}.GetObject(f.ctx, bucket, key, minio.GetObjectOptions{})
	if err != nil {
		return "", 0, failure("read", name, err)
	}
	defer body.Close()
	content, err := io.ReadAll(io.LimitReader(body, 32))
	version, _ = strconv.ParseUint(strings.TrimSpace(string(content)), 10, 64) // Any other text is replaced.
	return info.ETag, version, failure("read", name, err)
}
