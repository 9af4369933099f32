package s3server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/versity/versitygw/backend/meta"
	"github.com/versity/versitygw/backend/posix"
	"github.com/versity/versitygw/s3err"
	"github.com/versity/versitygw/s3response"
)

// syncFile is a variable so that tests can see what is synced, and when.
var syncFile = (*os.File).Sync

// syncedMeta syncs an object's data before the object has a name, so that a power cut never leaves a torn one.
// Storing the ETag is the one step between writing and naming that every kind of upload exposes.
type syncedMeta struct{ meta.XattrMeta }

func (m syncedMeta) StoreAttribute(f *os.File, bucket, object, attribute string, value []byte) error {
	if err := m.XattrMeta.StoreAttribute(f, bucket, object, attribute, value); err != nil {
		return err
	}
	// The parts of a multipart upload are copied into the object, which is synced in its turn.
	if f == nil || attribute != "etag" || strings.HasPrefix(object, posix.MetaTmpDir+"/") {
		return nil
	}
	return syncFile(f)
}

// durable syncs an object's attributes and name before the reply. versitygw itself never calls fsync.
type durable struct {
	*posix.Posix
	// completing makes a repeated completion wait for the first.
	completing *sync.Mutex
}

func (d durable) PutObject(ctx context.Context, in s3response.PutObjectInput) (s3response.PutObjectOutput, error) {
	out, err := d.PutObjectWithPostFunc(ctx, in, func(staged *os.File) error {
		// versitygw takes a client's hanging up for the end of the body, and would publish what it has.
		info, err := staged.Stat()
		if err == nil && in.ContentLength != nil && info.Size() != *in.ContentLength {
			return fmt.Errorf("the upload broke off after %d of %d bytes", info.Size(), *in.ContentLength)
		}
		return err
	})
	if err != nil {
		// With the body unread, the client would see a reset connection in place of, say, a failed condition.
		if in.Body != nil {
			_, _ = io.Copy(io.Discard, in.Body)
		}
		return out, err
	}
	return out, syncObject(*in.Bucket, *in.Key)
}

func (d durable) CompleteMultipartUpload(
	ctx context.Context, in *s3.CompleteMultipartUploadInput,
) (s3response.CompleteMultipartUploadResult, string, error) {
	d.completing.Lock()
	defer d.completing.Unlock()
	out, version, err := d.Posix.CompleteMultipartUpload(ctx, in)
	if err != nil {
		return out, version, err
	}
	// versitygw reports success for an upload that is being assembled, or was when the server died.
	if etag, err := (meta.XattrMeta{}).RetrieveAttribute(nil, *in.Bucket, *in.Key, "etag"); err != nil || string(etag) != *out.ETag {
		return out, version, s3err.GetAPIError(s3err.ErrNoSuchUpload)
	}
	return out, version, syncObject(*in.Bucket, *in.Key)
}

// syncObject syncs the file and each folder up to its bucket's, since any of them may be new.
func syncObject(bucket, key string) error {
	for path := filepath.Join(bucket, key); path != filepath.Dir(path); path = filepath.Dir(path) {
		// What is missing was deleted by a later request.
		if err := syncPath(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("sync %s: %w", path, err)
		}
	}
	return nil
}

func syncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(syncFile(f), f.Close())
}
