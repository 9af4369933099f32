package layout

import (
	"crypto/rand"
	"encoding/hex"
	"strings"
)

const (
	// DefaultBuckets is a table's bucket count unless it states another.
	DefaultBuckets = 32
	// MaxBuckets is the highest bucket count.
	MaxBuckets = 1024
)

// NewID returns 32 random hexadecimal digits, for a cluster, a table or a ticket.
func NewID() string {
	var b [16]byte
	rand.Read(b[:])
	return hex.EncodeToString(b[:])
}

// IsID reports whether s could come from NewID, and so is safe within a key.
func IsID(s string) bool { return len(s) == 32 && strings.Trim(s, "0123456789abcdef") == "" }
