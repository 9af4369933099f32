package snapshot

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/mount"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// contents is what is behind the tables of a snapshot on this node.
type contents struct {
	// unsplit has the mount of each table that is not split, by the table's name.
	unsplit map[string]mount.Table
	// userDatabases is what Pin.UserDatabases returns.
	userDatabases map[string]string
}

// builder makes the tables of one snapshot, several at a time.
type builder struct {
	Config
	snapshot *snapshot

	mu       sync.Mutex
	contents contents
}

// isSplit reports whether a snapshot needs a database for shares.
func isSplit(spec *clusterv1.Snapshot) bool {
	return slices.ContainsFunc(spec.Tables, func(t *clusterv1.SnapshotTable) bool { return t.Shares[0].Engine != "" || t.Lake != nil })
}

// shareDatabase holds this node's shares of a snapshot's split tables.
func (s *snapshot) shareDatabase() string { return engine.ShareDatabase(s.name) }

// forEachDatabase returns a statement for each of the snapshot's databases.
func (s *snapshot) forEachDatabase(format string) []string {
	statements := []string{fmt.Sprintf(format, s.name)}
	if s.split {
		statements = append(statements, fmt.Sprintf(format, s.shareDatabase()))
	}
	return statements
}

// build makes a snapshot in the engine. The caller has pinned it. After an error, some of it may be there.
func build(ctx context.Context, cfg Config, s *snapshot, spec *clusterv1.Snapshot) (contents, error) {
	ctx, cancel := context.WithTimeout(ctx, mount.LoadTimeout)
	defer cancel()
	if err := cfg.Engine.Exec(ctx, s.forEachDatabase("CREATE DATABASE %s ENGINE = Memory")...); err != nil {
		return contents{}, err
	}
	b := &builder{Config: cfg, snapshot: s, contents: contents{unsplit: map[string]mount.Table{}, userDatabases: map[string]string{}}}
	// One table's failure must not cancel the others: another snapshot may be waiting for a mount that this one is loading.
	var g errgroup.Group
	g.SetLimit(8)
	for _, t := range spec.Tables {
		g.Go(func() error { return b.addTable(ctx, t) })
	}
	for _, d := range spec.Derived {
		g.Go(func() error { return b.addDerived(ctx, d) })
	}
	err := g.Wait()
	return b.contents, err
}

// addTable makes an alias of the mount of a whole table, or of this node's share of a split one.
func (b *builder) addTable(ctx context.Context, t *clusterv1.SnapshotTable) error {
	if t.Lake != nil {
		return b.addLake(ctx, t)
	}
	for _, share := range t.Shares {
		if share.Engine == "" || share.Engine == b.Engine.ID() {
			return b.addShare(ctx, t, share)
		}
	}
	return nil
}

// addShare mounts the buckets of a table that this node reads. A share that names no engine is the whole table.
func (b *builder) addShare(ctx context.Context, t *clusterv1.SnapshotTable, share *clusterv1.Share) error {
	s := b.snapshot
	mounted, err := s.lease.Mount(ctx, t.Table, share.Buckets)
	if err != nil {
		return err
	}
	database := s.shareDatabase()
	b.mu.Lock()
	b.contents.userDatabases[mounted.Database] = mounted.Def.Database
	b.contents.userDatabases[database] = mounted.Def.Database
	if share.Engine == "" {
		database = s.name
		b.contents.unsplit[t.Name] = mounted
	}
	b.mu.Unlock()
	return b.Engine.Exec(ctx, aliasSQL(database, t.Name, mounted))
}

func aliasSQL(database, name string, to mount.Table) string {
	return fmt.Sprintf("CREATE TABLE %s ENGINE = Alias('%s', %s)", sqltext.Name(database, name), to.Database, sqltext.Quote(to.Def.Name))
}

// addDerived makes a view or a dictionary.
func (b *builder) addDerived(ctx context.Context, d *clusterv1.Derived) error {
	name := sqltext.Name(b.snapshot.name, d.Name)
	if err := b.Engine.ExecIn(ctx, d.Database, "CREATE "+d.Kind+" "+name+" "+d.Definition); err != nil {
		return err
	}
	switch {
	case d.Kind == "DICTIONARY":
		// Left to its first reader, the load could outlast that one's pins, and the engine would remember a failure.
		return b.Engine.Exec(ctx, "SYSTEM RELOAD DICTIONARY "+name)
	case d.Gatherer == b.Engine.ID():
		remote, err := b.Engine.Remote(d.Engines, b.snapshot.name, d.Name)
		if err != nil {
			return err
		}
		return b.Engine.Exec(ctx, "CREATE TABLE "+sqltext.Name(b.snapshot.name, engine.GatherTable)+" AS "+name+" ENGINE = "+remote)
	}
	return nil
}
