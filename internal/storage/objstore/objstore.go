// Package objstore reads and writes the objects below one prefix of an S3 bucket.
package objstore

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/minio/minio-go/v7"
	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/retry"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
)

var (
	// ErrNotFound means that the object does not exist.
	ErrNotFound = errors.New("no such object")
	// ErrExists means that a conditional write found an object in place. It may be the caller's own, if a
	// reply was lost and the request repeated.
	ErrExists = errors.New("object exists")
	// ErrDenied means that the credentials are wrong or lack a permission.
	ErrDenied = errors.New("S3 refused the credentials")
)

const (
	// Up to pieceBytes an object is one PUT. Above it, a failed request costs one piece only, and piecesAtOnce go side by
	// side, since one connection to S3 is slow. A source that can be read only once is held in memory, a piece at a time.
	pieceBytes   = 16 << 20
	piecesAtOnce = 4
	// recordPieceBytes is pieceBytes for records, whose unfinished uploads no sweep looks for.
	recordPieceBytes = 128 << 20
	// recordTimeout bounds a read or write that is held in memory, retries included.
	recordTimeout = time.Minute
	// maxConflicts is how often in a row a conditional write may meet another request for its key.
	maxConflicts = 10
	// uploadMark is the metadata by which a multipart upload knows its own object.
	uploadMark = "Tidehouse-Upload"
)

// Store is a prefix of a bucket. Keys are relative to the prefix, and errors name the object.
type Store struct {
	Meter     *Meter
	Format    *seal.Format // of the records that it writes
	client    minio.Core
	transport *http.Transport
	bucket    string
	prefix    string // empty, or ending in a slash
	url       string
}

// String is the store's URL, which holds no secret.
func (s *Store) String() string { return s.url }

// Upload writes size bytes of r, streaming them. It may take any time, but not stall.
func (s *Store) Upload(ctx context.Context, key string, r io.ReaderAt, size int64) error {
	w := watch(ctx)
	defer w.stop()
	return s.transfer(w, key, io.NewSectionReader(watchedSource{r, w}, 0, size), size, minio.PutObjectOptions{})
}

// Stream is Upload for a source that can be read only once. If r fails, no object appears.
func (s *Store) Stream(ctx context.Context, key string, r io.Reader, size int64) error {
	w := watch(ctx)
	defer w.stop()
	// With a digest to send, each piece is read whole first, so a failed request can be repeated.
	return s.transfer(w, key, watchedStream{r, w}, size, minio.PutObjectOptions{SendContentMd5: true})
}

func (s *Store) transfer(w *watchdog, key string, r io.Reader, size int64, opts minio.PutObjectOptions) error {
	err := w.explain(s.put(w.ctx, key, r, size, pieceBytes, opts))
	if err != nil && size > pieceBytes { // The client cannot abort an upload whose id it has not heard.
		w.stop() // Other pieces may still be on their way.
		tidy, cancel := context.WithTimeout(context.WithoutCancel(w.ctx), 5*time.Second)
		defer cancel()
		_ = s.abortUploads(tidy, s.prefix+key, key, func(k string) bool { return k == key })
	}
	return err
}

func (s *Store) put(ctx context.Context, key string, r io.Reader, size, piece int64, opts minio.PutObjectOptions) error {
	piece = max(piece, size/9000) // S3 allows 10,000 pieces.
	opts.PartSize, opts.NumThreads = uint64(piece), piecesAtOnce
	mark := rand.Text()
	if opts.DisableMultipart = opts.DisableMultipart || size <= piece; !opts.DisableMultipart {
		opts.UserMetadata = map[string]string{uploadMark: mark}
	}
	_, err := s.client.Client.PutObject(ctx, s.bucket, s.prefix+key, r, size, opts)
	// Only the object tells whether an upload was completed. The reply may be lost or cut short, and a server that is asked
	// again may have forgotten the upload, or report success for a completion that has not ended.
	if !opts.DisableMultipart && (err == nil || minio.ToErrorResponse(err).Code == minio.NoSuchUpload ||
		errors.Is(err, io.ErrUnexpectedEOF)) {
		found, failure := s.client.StatObject(ctx, s.bucket, s.prefix+key, minio.StatObjectOptions{})
		if found.UserMetadata[uploadMark] == mark {
			return nil
		}
		if err == nil { // Not wrapped, since it must not pass for ErrNotFound.
			err = errors.New("S3 has reported the upload complete, but does not show it: " +
				cmp.Or(failure, errors.New("another object is there")).Error())
		}
	}
	return s.wrap("write", key, err)
}

// Write stores a sealed record.
func (s *Store) Write(ctx context.Context, key string, m proto.Message) error {
	return s.write(ctx, key, m, minio.PutObjectOptions{})
}

// Create stores a sealed record only if the key is free, and otherwise returns ErrExists.
func (s *Store) Create(ctx context.Context, key string, m proto.Message) error {
	var opts minio.PutObjectOptions
	opts.SetMatchETagExcept("*")
	opts.DisableMultipart = true // Not every server checks the condition on completing a multipart upload.
	return s.write(ctx, key, m, opts)
}

func (s *Store) write(ctx context.Context, key string, m proto.Message, opts minio.PutObjectOptions) error {
	b, err := s.Format.Marshal(m)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	delays := retry.Delays(5*time.Millisecond, 5*time.Second)
	for conflicts := 0; ; conflicts++ {
		err := s.put(ctx, key, bytes.NewReader(b), int64(len(b)), recordPieceBytes, opts)
		// S3 asks for a write that met another for the same key to be repeated, and minio does not do that.
		reply, _ := errors.AsType[minio.ErrorResponse](err)
		if reply.StatusCode != http.StatusConflict || conflicts == maxConflicts || !retry.Wait(ctx, delays) {
			return err
		}
	}
}

// Read opens a sealed record into m.
func (s *Store) Read(ctx context.Context, key string, m proto.Message) error {
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	var resume resumer
	for {
		body, _, _, err := s.client.GetObject(ctx, s.bucket, s.prefix+key, minio.GetObjectOptions{})
		if err != nil {
			return s.wrap("read", key, err)
		}
		b, err := io.ReadAll(body)
		body.Close()
		if err == nil {
			return s.wrap("read", key, seal.Unmarshal(b, m))
		}
		if !resume.wait(ctx, err) {
			return s.wrap("read", key, err)
		}
	}
}

func (s *Store) rangeOnce(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	var opts minio.GetObjectOptions
	if err := opts.SetRange(offset, offset+length-1); err != nil {
		return nil, s.wrap("read", key, err)
	}
	w := watch(ctx)
	body, _, _, err := s.client.GetObject(w.ctx, s.bucket, s.prefix+key, opts)
	if err != nil {
		w.stop()
		return nil, w.explain(s.wrap("read", key, err))
	}
	w.timer.Stop()
	return watchedBody{body, w}, nil
}

func (s *Store) wrap(action, key string, err error) error {
	if err == nil {
		return nil
	}
	switch r := minio.ToErrorResponse(err); {
	case r.Code == minio.NoSuchKey:
		err = ErrNotFound
	case r.StatusCode == http.StatusPreconditionFailed:
		err = ErrExists
	case r.Code == "RequestTimeTooSkewed": // It comes as 403, but passes once the clock is set.
		err = fmt.Errorf("this machine's clock is too far from S3's (%s): %w", r.Code, err)
	case r.Code == minio.AccessDenied:
		err = fmt.Errorf("%w (%s); check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and their permissions: "+
			"without s3:ListBucket, a missing object gives this too: %w", ErrDenied, r.Code, err)
	case r.StatusCode == http.StatusForbidden:
		err = fmt.Errorf("%w (%s); check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY: %w", ErrDenied, r.Code, err)
	}
	return fmt.Errorf("%s %s/%s: %w", action, s.url, key, err)
}
