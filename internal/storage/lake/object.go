package lake

import (
	"io"
	"net/http"

	"github.com/minio/minio-go/v7"
)

// Object is S3's answer about a file, or about a range of one.
type Object struct {
	minio.ObjectInfo
	// Range is the Content-Range of the body, if that is not the whole file.
	Range string
	Body  io.ReadCloser
}

// Head asks for a file's size and ETag. An error is minio's own.
func (f *Files) Head(bucket, key string) (Object, error) {
	info, err := f.client.StatObject(f.ctx, bucket, key, minio.StatObjectOptions{})
	return Object{ObjectInfo: info, Body: http.NoBody}, err
}

// Get fetches a file with one request, with these values of Range and If-Match unless they are empty. The caller closes the body.
func (f *Files) Get(bucket, key, byteRange, ifMatch string) (Object, error) {
	var options minio.GetObjectOptions
	for name, value := range map[string]string{"Range": byteRange, "If-Match": ifMatch} {
		if value != "" {
			options.Set(name, value)
		}
	}
	body, info, header, err := minio.Core{Client: f.client}.GetObject(f.ctx, bucket, key, options)
	return Object{ObjectInfo: info, Range: header.Get("Content-Range"), Body: body}, err
}
