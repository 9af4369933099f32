//go:build !linux

package engineproc

// confine does nothing here: only the engine's own access control applies.
func confine(string) error { return nil }
