package mount

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// snapshot is a database in the engine. Its fields are guarded by Manager.mu.
type snapshot struct {
	name    string
	split   bool
	lineage string
	// whole has, by the name of each table that is not split, its mount.
	whole  map[string]*mount
	built  *outcome
	pins   int // its builder holds one
	mounts []*mount
	used   time.Time
	// spoiled says that it takes no more pins: it failed to build, or is retired.
	spoiled bool
	// dropped ends once it is gone from the engine, and its name is free again.
	dropped *outcome
}

// shareDatabase holds this node's shares of a snapshot's split tables.
func (s *snapshot) shareDatabase() string { return s.name + "_share" }

// Pin holds a snapshot.
type Pin struct {
	m *Manager
	s *snapshot
}

// Databases returns the engine's names for the snapshot's parts, each with the user's database that its tables are in.
func (p Pin) Databases() map[string]string {
	p.m.mu.Lock()
	defer p.m.mu.Unlock()
	names := map[string]string{}
	for _, mt := range p.s.mounts {
		names[mt.database], names[p.s.shareDatabase()] = mt.def.Database, mt.def.Database
	}
	return names
}

// Release ends the pin. The caller will use no result of a query that is still reading.
func (p Pin) Release() {
	p.m.mu.Lock()
	defer p.m.mu.Unlock()
	p.s.pins--
	p.s.used = time.Now()
	for _, mt := range p.s.mounts {
		mt.used = p.s.used
	}
	if p.s.spoiled && p.s.pins == 0 {
		p.m.retire(p.s)
	}
}

// Abandon ends a pin whose holder may still be querying, out of touch. Its mounts will never be advanced,
// so that query reads what it meant to, or fails.
func (p Pin) Abandon() {
	p.m.mu.Lock()
	for _, mt := range p.s.mounts {
		mt.spoiled = true
	}
	p.m.mu.Unlock()
	p.Release()
}

// Pin makes a snapshot readable, and keeps it so until the pin ends.
func (m *Manager) Pin(ctx context.Context, spec *clusterv1.Snapshot) (Pin, error) {
	name, split := m.Name(spec), isSplit(spec)
	for {
		m.mu.Lock()
		s := m.snapshots[name]
		if s == nil {
			s = &snapshot{name: name, split: split, lineage: spec.Lineage, whole: map[string]*mount{}, built: newOutcome(), dropped: newOutcome(), pins: 1}
			m.snapshots[name] = s
			go m.build(s, spec, m.pinAgain(spec.Reads))
		}
		if s.spoiled {
			m.mu.Unlock()
			if err := s.dropped.wait(ctx); err != nil {
				return Pin{}, err
			}
			continue
		}
		s.pins++
		m.mu.Unlock()
		pin := Pin{m, s}
		if err := s.built.wait(ctx); err != nil {
			pin.Release()
			return Pin{}, err
		}
		return pin, nil
	}
}

// Name returns the engine's name for a snapshot, the same on every node.
func (m *Manager) Name(spec *clusterv1.Snapshot) string {
	var text []byte
	for _, t := range spec.Tables {
		for _, share := range t.Shares {
			_, content := identify(t.Table, share.Buckets)
			text = fmt.Appendf(text, "%q %s@%s ", t.Name, content, share.Engine)
		}
	}
	for _, d := range spec.Derived {
		text = fmt.Appendf(text, "%s %q %q %s ", d.Kind, d.Name, d.Definition, d.Database)
	}
	return engine.Prefix + "s_" + m.engine.Digest(text)
}

func isSplit(spec *clusterv1.Snapshot) bool {
	return slices.ContainsFunc(spec.Tables, func(t *clusterv1.SnapshotTable) bool { return t.Shares[0].Engine != "" || t.Lake != nil })
}

// pinAgain adds a pin to snapshots that the caller has pinned. It holds m.mu.
func (m *Manager) pinAgain(names []string) (pins []Pin) {
	for _, name := range names {
		if s := m.snapshots[name]; s != nil {
			s.pins++
			pins = append(pins, Pin{m, s})
		}
	}
	return pins
}

func (m *Manager) build(s *snapshot, spec *clusterv1.Snapshot, reads []Pin) {
	for _, pin := range reads {
		defer pin.Release()
	}
	ctx, cancel := context.WithTimeout(m.alive, loadTimeout)
	defer cancel()
	err := m.engine.Exec(ctx, s.each("CREATE DATABASE %s ENGINE = Memory")...)
	if err == nil {
		// No shared context: another snapshot may be waiting for a mount that this one is loading.
		var g errgroup.Group
		g.SetLimit(8)
		for _, t := range spec.Tables {
			g.Go(func() error { return m.addTable(ctx, s, t) })
		}
		for _, d := range spec.Derived {
			g.Go(func() error { return m.addDerived(ctx, s, d) })
		}
		err = g.Wait()
	}
	m.mu.Lock()
	s.spoiled = err != nil
	m.mu.Unlock()
	s.built.finish(err)
	Pin{m, s}.Release()
}

func (m *Manager) addTable(ctx context.Context, s *snapshot, t *clusterv1.SnapshotTable) error {
	if t.Lake != nil {
		return m.addLake(ctx, s, t)
	}
	var engines []string
	for _, share := range t.Shares {
		database := s.name
		if share.Engine != "" {
			database, engines = s.shareDatabase(), append(engines, share.Engine)
		}
		if share.Engine != "" && share.Engine != m.engine.ID() {
			continue
		}
		mt, err := m.mountFor(ctx, s, t.Table, share.Buckets)
		if err != nil {
			return err
		}
		if err := m.alias(ctx, database, t.Name, mt); err != nil {
			return err
		}
		if share.Engine == "" {
			m.mu.Lock()
			s.whole[t.Name] = mt
			m.mu.Unlock()
		}
	}
	if len(engines) == 0 {
		return nil
	}
	remote, err := m.engine.Remote(engines, s.shareDatabase(), t.Name)
	if err != nil {
		return err
	}
	return m.engine.Exec(ctx, fmt.Sprintf("CREATE TABLE %s %s ENGINE = %s", sqltext.Name(s.name, t.Name), schema.ReadColumns(t.Table), remote))
}

func (m *Manager) addDerived(ctx context.Context, s *snapshot, d *clusterv1.Derived) error {
	name := sqltext.Name(s.name, d.Name)
	if err := m.engine.ExecIn(ctx, d.Database, "CREATE "+d.Kind+" "+name+" "+d.Definition); err != nil || d.Kind != "DICTIONARY" {
		return err
	}
	// Left to its first reader, the load could outlast that one's pins, and the engine would remember a failure.
	return m.engine.Exec(ctx, "SYSTEM RELOAD DICTIONARY "+name)
}

// each returns a statement for each of the snapshot's databases.
func (s *snapshot) each(format string) []string {
	statements := []string{fmt.Sprintf(format, s.name)}
	if s.split {
		statements = append(statements, fmt.Sprintf(format, s.shareDatabase()))
	}
	return statements
}

// retire lets go of an unpinned snapshot's mounts, and drops it in the background. The caller holds m.mu.
func (m *Manager) retire(s *snapshot) {
	for _, mt := range s.mounts {
		delete(mt.users, s)
	}
	s.mounts, s.spoiled = nil, true
	go func() {
		m.insist("cannot drop a snapshot yet", func() error { return m.engine.Exec(m.alive, s.each("DROP DATABASE IF EXISTS %s SYNC")...) })
		m.mu.Lock()
		delete(m.snapshots, s.name)
		m.mu.Unlock()
		s.dropped.finish(nil)
	}()
}

// Link gives a whole table or a view of a pinned snapshot the same name in another database, for as long as the pin lasts.
func (m *Manager) Link(ctx context.Context, snapshotName, table, database string) error {
	m.mu.Lock()
	mt := m.snapshots[snapshotName].whole[table]
	m.mu.Unlock()
	if mt == nil {
		return m.engine.Exec(ctx, "CREATE VIEW "+sqltext.Name(database, table)+" AS SELECT * FROM "+sqltext.Name(snapshotName, table))
	}
	return m.alias(ctx, database, table, mt)
}

func (m *Manager) alias(ctx context.Context, database, table string, mt *mount) error {
	return m.engine.Exec(ctx, fmt.Sprintf("CREATE TABLE %s ENGINE = Alias('%s', %s)", sqltext.Name(database, table), mt.database, sqltext.Quote(mt.def.Name)))
}
