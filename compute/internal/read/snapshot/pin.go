package snapshot

// Pin keeps a snapshot readable and unchanged. Its holder ends it exactly once, with Release or Abandon.
type Pin struct{ s *snapshot }

// UserDatabases returns, for the engine's databases behind the snapshot, the user's database that their tables are in. Errors and plans
// may name them. The caller must not change the map.
func (p Pin) UserDatabases() map[string]string { return p.s.userDatabases }

// Release ends the pin. The caller will use no result of a query that is still reading.
func (p Pin) Release() { p.s.lease.Unpin() }

// Abandon ends a pin whose holder is out of touch, and may still be querying. The snapshot's mounts will never be advanced, so that
// query reads what it meant to, or fails.
func (p Pin) Abandon() {
	p.s.lease.Freeze()
	p.Release()
}

func releaseAll(pins []Pin) {
	for _, pin := range pins {
		pin.Release()
	}
}
