package mount

import "sync/atomic"

// doubts counts the times when a load could read a damaged copy in the engine's cache, and not find it there afterwards.
type doubts struct{ begun, ended atomic.Uint64 }

// raise begins such a time, which lasts until end is called.
func (d *doubts) raise() (end func()) {
	d.begun.Add(1)
	return func() { d.ended.Add(1) }
}

// watch returns a function that reports whether there has been any doubt since, even one that was raised before.
func (d *doubts) watch() (doubted func() bool) {
	ended := d.ended.Load()
	return func() bool { return d.begun.Load() != ended }
}
