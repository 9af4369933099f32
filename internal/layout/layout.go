// Package layout names every object that a cluster keeps below its S3 prefix.
// Numbers have a fixed width, so that keys sort in their order.
package layout

import (
	"fmt"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// The fixed keys and folders.
const (
	Identity    = "cluster"
	Packs       = "packs/"
	Segments    = "log/"
	Spills      = "spills/"
	Checkpoints = "checkpoints/"
	Manifests   = "manifests/"
)

// PackName names a ticket's nth pack. The nonce leads, which spreads writes over S3's partitions.
func PackName(t *storev1.Ticket, n int) string {
	return fmt.Sprintf("%s-%016x-%d", t.Nonce, t.Base, n)
}

// Pack is the key of a pack.
func Pack(name string) string { return Packs + name }

// Segment is the key of the log segment whose first entry has this version.
func Segment(first uint64) string { return fmt.Sprintf("%s%016x", Segments, first) }

// Spill is the key of a log entry too large for etcd. Leaders in turn may try the same version, hence the nonce.
func Spill(version uint64, nonce string) string {
	return fmt.Sprintf("%s%016x-%s", Spills, version, nonce)
}

// Checkpoint is the key of the checkpoint of a version.
func Checkpoint(version uint64) string { return fmt.Sprintf("%s%016x", Checkpoints, version) }

// Manifest is the key of a bucket's manifest at the version that last changed it.
func Manifest(tableID string, bucket uint32, version uint64) string {
	return fmt.Sprintf("%s%s/%04x-%016x", Manifests, tableID, bucket, version)
}
