// Package layout names every object that a cluster keeps below its S3 prefix.
// Numbers have a fixed width, so that keys sort in their order.
package layout

import (
	"fmt"
	"regexp"
	"strconv"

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

// Kind is the sort of object that a key names.
type Kind int

// The kinds of key. Foreign is any that this package would not have made; such an object is never touched.
const (
	Foreign Kind = iota
	OfPack
	OfSegment
	OfSpill
	OfCheckpoint
	OfManifest
)

var patterns = map[Kind]*regexp.Regexp{
	OfPack:       regexp.MustCompile(`^` + Packs + `[0-9a-f]{32}-([0-9a-f]{16})-[0-9]+$`),
	OfSegment:    regexp.MustCompile(`^` + Segments + `([0-9a-f]{16})$`),
	OfSpill:      regexp.MustCompile(`^` + Spills + `([0-9a-f]{16})-[0-9a-f]{32}$`),
	OfCheckpoint: regexp.MustCompile(`^` + Checkpoints + `([0-9a-f]{16})$`),
	OfManifest:   regexp.MustCompile(`^` + Manifests + `[0-9a-f]{32}/[0-9a-f]{4}-([0-9a-f]{16})$`),
}

// Parse returns a key's kind and the version in it; for a pack, that is its ticket's base.
func Parse(key string) (Kind, uint64) {
	for kind, pattern := range patterns {
		if match := pattern.FindStringSubmatch(key); match != nil {
			version, _ := strconv.ParseUint(match[1], 16, 64) // Sixteen digits always fit.
			return kind, version
		}
	}
	return Foreign, 0
}
