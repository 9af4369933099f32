package objstore

import (
	"context"
	"errors"
	"strings"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"
)

// Exists reports whether there is an object at key.
func (s *Store) Exists(ctx context.Context, key string) (bool, error) {
	_, err := s.Size(ctx, key)
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// Size returns an object's length in bytes.
func (s *Store) Size(ctx context.Context, key string) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	info, err := s.client.StatObject(ctx, s.bucket, s.prefix+key, minio.StatObjectOptions{})
	return info.Size, s.wrap("look for", key, err)
}

// Outer returns the store whose prefix is one folder shorter, and that folder. At the top of the bucket it returns nil.
func (s *Store) Outer() (outer *Store, folder string) {
	if s.prefix == "" {
		return nil, ""
	}
	o := *s
	o.prefix = s.prefix[:strings.LastIndex(s.prefix[:len(s.prefix)-1], "/")+1]
	o.url = s.url[:strings.LastIndex(s.url, "/")]
	return &o, s.prefix[len(o.prefix):]
}

// List visits every object whose key starts with folder. Nothing on the read or write path calls it.
func (s *Store) List(ctx context.Context, folder string, visit func(key string, size int64)) error {
	w := watch(ctx)
	defer w.stop()
	for object := range s.client.ListObjectsIter(w.ctx, s.bucket, minio.ListObjectsOptions{Prefix: s.prefix + folder, Recursive: true}) {
		if object.Err != nil {
			return w.explain(s.wrap("list", folder, object.Err))
		}
		visit(strings.TrimPrefix(object.Key, s.prefix), object.Size)
	}
	return w.explain(w.ctx.Err()) // The iterator ends quietly with its context.
}

// Delete removes objects. One that is already gone is no error.
func (s *Store) Delete(ctx context.Context, keys ...string) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(8)
	for _, key := range keys {
		g.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, recordTimeout)
			defer cancel()
			err := s.wrap("delete", key, s.client.RemoveObject(ctx, s.bucket, s.prefix+key, minio.RemoveObjectOptions{}))
			if !errors.Is(err, ErrNotFound) {
				return err
			}
			return nil
		})
	}
	return g.Wait()
}

// AbortUploads ends the unfinished multipart uploads below folder whose keys abandoned accepts.
func (s *Store) AbortUploads(ctx context.Context, folder string, abandoned func(key string) bool) error {
	// MinIO lists uploads only for a whole key or a whole bucket, and AWS may allow only the cluster's own prefix.
	err := s.abortUploads(ctx, s.prefix+folder, folder, abandoned)
	if err == nil {
		if err = s.abortUploads(ctx, "", folder, abandoned); errors.Is(err, ErrDenied) {
			return nil
		}
	}
	return err
}

func (s *Store) abortUploads(ctx context.Context, listed, folder string, abandoned func(key string) bool) error {
	w := watch(ctx)
	defer w.stop()
	for page := (minio.ListMultipartUploadsResult{IsTruncated: true}); page.IsTruncated; {
		key, id := page.NextKeyMarker, page.NextUploadIDMarker
		var err error
		if page, err = s.client.ListMultipartUploads(w.ctx, s.bucket, listed, key, id, "", 1000); err != nil {
			return w.explain(s.wrap("list uploads in", folder, err))
		}
		if page.IsTruncated && page.NextKeyMarker == key && page.NextUploadIDMarker == id {
			return s.wrap("list uploads in", folder, errors.New("the server does not say where the next page begins"))
		}
		for _, upload := range page.Uploads {
			key, own := strings.CutPrefix(upload.Key, s.prefix)
			if !own || !strings.HasPrefix(key, folder) || !abandoned(key) {
				continue
			}
			w.timer.Reset(stallTimeout)
			err := s.client.AbortMultipartUpload(w.ctx, s.bucket, upload.Key, upload.UploadID)
			if err != nil && minio.ToErrorResponse(err).Code != minio.NoSuchUpload {
				return w.explain(s.wrap("abort the upload of", key, err))
			}
		}
	}
	return nil
}
