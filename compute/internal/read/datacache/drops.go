package datacache

import "sync/atomic"

// dropCounter counts drops from the cache, so that a reader can tell whether any has overlapped its own work. If one has, the reader
// may have been served a damaged copy that a later check no longer finds.
type dropCounter struct{ begun, ended atomic.Uint64 }

// begin counts a drop, which lasts until end is called.
func (d *dropCounter) begin() (end func()) {
	d.begun.Add(1)
	return func() { d.ended.Add(1) }
}

// watch returns a function that reports whether any drop has been under way since, even one that began before.
func (d *dropCounter) watch() (overlapped func() bool) {
	ended := d.ended.Load()
	return func() bool { return d.begun.Load() != ended }
}
