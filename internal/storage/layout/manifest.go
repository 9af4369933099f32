package layout

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/storage/seal"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Reader opens sealed records.
type Reader interface {
	Read(ctx context.Context, key string, m proto.Message) error
}

// ReadManifest opens a manifest into m, and checks that it is the one that its key promises.
func ReadManifest(ctx context.Context, r Reader, tableID string, bucket uint32, version uint64, m *storev1.Manifest) error {
	key := Manifest(tableID, bucket, version)
	if err := r.Read(ctx, key, m); err != nil {
		return err
	}
	if got := Manifest(m.TableId, m.Bucket, m.Version); got != key {
		return fmt.Errorf("%w: %s holds %s", seal.ErrCorrupt, key, got)
	}
	return nil
}
