package seal

import (
	"fmt"
	"sync/atomic"
)

// Newest is the last format that this build knows. It reads and writes each from 1 on. Any change that an older build
// would misread by ignoring it needs a new one, and must not be stored until the cluster's Format has reached that.
const Newest = 2

// Format is the one that a cluster has agreed to write. It starts at 1, only rises, and is safe for concurrent use.
type Format struct{ n atomic.Uint32 }

// Get returns the format's number.
func (f *Format) Get() uint32 { return max(1, f.n.Load()) }

// Raise makes the format at least n.
func (f *Format) Raise(n uint32) {
	for old := f.n.Load(); old < n && !f.n.CompareAndSwap(old, n); {
		old = f.n.Load()
	}
}

// Admit returns an error that wraps ErrNewer if a build whose newest format is this one is too old for a cluster.
func Admit(newest, agreed uint32) error {
	if newest < agreed {
		return fmt.Errorf("the cluster is %w: it has been upgraded to format %d, and this build reads up to %d", ErrNewer, agreed, newest)
	}
	return nil
}
