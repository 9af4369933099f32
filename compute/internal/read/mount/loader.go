package mount

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/datacache"
	"github.com/tidehouse/tidehouse/compute/internal/read/gateway"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// ErrNotLoaded means that the engine skipped a part, without saying why.
var ErrNotLoaded = errors.New("did not load")

// table is a mount as the engine has it: a read-only table that stands alone in a database, under the user's name for it, and alone
// on a disk, so that refreshing it touches no other.
type table struct {
	def      *storev1.Table
	database string
	uuid     string
	disk     int

	// These belong to whoever is loading or dropping the table.
	attached bool
	stubs    map[string]*stub // by part name
}

func (t *table) diskName() string { return "disk" + strconv.Itoa(t.disk) }

// loader puts tables into the engine and takes them out. It decides nothing about which there should be. It is safe for concurrent use
// on different tables.
type loader struct {
	engine  *engine.Engine
	gateway *gateway.Gateway
	cache   *datacache.Cache
	stubs   *stubs

	// disksMu guards the numbers of the disks. The engine never frees a disk, so they are used again.
	disksMu   sync.Mutex
	freeDisks []int
	disks     int

	// cacheDiskMu is held while the disk for CacheName is made.
	cacheDiskMu sync.Mutex
	cacheDisk   string
}

// newTable reserves a disk for a table that is not in the engine yet.
func (l *loader) newTable(def *storev1.Table) table {
	t := table{def: def, database: engine.Prefix + "m_" + layout.NewID(), uuid: uuid.NewString(), stubs: map[string]*stub{}}
	l.disksMu.Lock()
	defer l.disksMu.Unlock()
	if n := len(l.freeDisks); n > 0 {
		t.disk, l.freeDisks = l.freeDisks[n-1], l.freeDisks[:n-1]
	} else {
		l.disks++
		t.disk = l.disks
	}
	return t
}

// freeDisk lets another table have the disk of one that has been unloaded.
func (l *loader) freeDisk(t *table) {
	l.disksMu.Lock()
	defer l.disksMu.Unlock()
	l.freeDisks = append(l.freeDisks, t.disk)
}

func (l *loader) diskDir(t *table) string {
	return filepath.Join(l.engine.Dir(), "disks", t.diskName())
}

func (l *loader) tableDir(t *table) string {
	return filepath.Join(l.diskDir(t), "store", t.uuid[:3], t.uuid)
}

// diskSQL defines a table's disk: the gateway, behind the cache that all disks share.
func (l *loader) diskSQL(t *table) string {
	return fmt.Sprintf("disk(name = '%[1]s', %[2]s, "+
		"disk = disk(name = '%[1]s_s3', type = 'object_storage', object_storage_type = 's3', metadata_type = 'local', "+
		"metadata_path = %[3]s, endpoint = %[4]s, access_key_id = %[5]s, secret_access_key = 'unused', "+
		"region = 'us-east-1', readonly = true, skip_access_check = true))",
		t.diskName(), l.cache.DiskArguments(),
		sqltext.Quote(l.diskDir(t)+"/"), sqltext.Quote(l.gateway.Endpoint), sqltext.Quote(l.gateway.AccessKey))
}

// cacheName returns the name of a disk that has the cache. The first call makes one, by attaching an empty table for good.
func (l *loader) cacheName(ctx context.Context) (string, error) {
	l.cacheDiskMu.Lock()
	defer l.cacheDiskMu.Unlock()
	if l.cacheDisk != "" {
		return l.cacheDisk, nil
	}
	t := l.newTable(nil)
	if err := os.MkdirAll(filepath.Join(l.tableDir(&t), "detached"), 0o700); err != nil {
		return "", err
	}
	attach := fmt.Sprintf("ATTACH TABLE %s.t UUID '%s' (n UInt8) ENGINE = MergeTree ORDER BY n SETTINGS disk = %s",
		t.database, t.uuid, l.diskSQL(&t))
	if err := l.engine.Exec(ctx, "CREATE DATABASE "+t.database+" ENGINE = Atomic", attach); err != nil {
		return "", err
	}
	l.cacheDisk = t.diskName()
	return l.cacheDisk, nil
}

// load makes the table hold parts, reading only those that it lacks. Nothing may be querying it.
//
// A part costs ten requests to the gateway, so the files that describe it go through the engine's cache. The engine checks no
// sums in them, and a damaged copy could make it skip rows. So the copies are checked afterwards, and if any of the cache
// was dropped meanwhile, the table is made again from the gateway alone.
func (l *loader) load(ctx context.Context, t *table, parts partSet) error {
	dropped := l.cache.WatchDrops()
	added, err := l.link(ctx, t, parts)
	if err != nil {
		return err
	}
	loadErr := l.activate(ctx, t, parts, added, true)
	locations := make([]*storev1.Location, len(added))
	for i, st := range added {
		locations[i] = st.at
	}
	suspect := func(f *storev1.PartFile) bool { return loadErr != nil || gateway.Describes(f) }
	if err := l.cache.DropDamaged(ctx, t.diskName(), locations, suspect); err != nil || !dropped() {
		return cmp.Or(loadErr, err)
	}
	if err := l.unload(ctx, t); err != nil {
		return err
	}
	if added, err = l.link(ctx, t, parts); err != nil {
		return err
	}
	return l.activate(ctx, t, parts, added, false)
}

// activate has the engine load the parts that have been added to the table's folder. cached lets it read through its cache.
func (l *loader) activate(ctx context.Context, t *table, parts partSet, added []*stub, cached bool) (err error) {
	settings := url.Values{"enable_filesystem_cache": {strconv.FormatBool(cached)}, "remote_filesystem_read_method": {"read"}}
	if t.attached {
		err = l.engine.ExecWith(ctx, settings, "SYSTEM RESTART DISK "+t.diskName())
	} else {
		err = l.engine.ExecWith(ctx, settings, "CREATE DATABASE "+t.database+" ENGINE = Atomic",
			fmt.Sprintf("ATTACH TABLE %s UUID '%s' %s", sqltext.Name(t.database, t.def.Name), t.uuid,
				schema.Physical(t.def, &storev1.Setting{Name: "disk", Value: l.diskSQL(t)})))
		t.attached = true
	}
	if err != nil {
		return err
	}
	for _, st := range added {
		if err := st.intact(); err != nil {
			return err
		}
	}
	return l.verify(ctx, t, parts)
}

// link puts the parts that the table lacks into its folder, and returns their stubs.
func (l *loader) link(ctx context.Context, t *table, parts partSet) ([]*stub, error) {
	dir := l.tableDir(t)
	if err := os.MkdirAll(filepath.Join(dir, "detached"), 0o700); err != nil {
		return nil, err
	}
	names := slices.DeleteFunc(slices.Collect(maps.Keys(parts)), func(name string) bool { return t.stubs[name] != nil })
	added := make([]*stub, len(names))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(32)
	for i, name := range names {
		g.Go(func() (err error) {
			if err := context.Cause(ctx); err != nil {
				return err
			}
			if added[i], err = l.stubs.acquire(ctx, parts[name].Location); err != nil {
				return err
			}
			return os.Symlink(added[i].path, filepath.Join(dir, name))
		})
	}
	err := g.Wait()
	for i, st := range added {
		if st != nil {
			t.stubs[names[i]] = st
		}
	}
	return added, err
}

// verify compares the engine's active parts with those wanted. The engine skips a part that does not load, silently.
func (l *loader) verify(ctx context.Context, t *table, parts partSet) error {
	rows, err := engine.Select[struct {
		Name string `ch:"name"`
		Rows uint64 `ch:"rows"`
	}](ctx, l.engine, "SELECT name, rows FROM system.parts WHERE active AND database = '"+t.database+"'")
	if err != nil {
		return err
	}
	missing := maps.Clone(parts)
	for _, row := range rows {
		if p := parts[row.Name]; p == nil || p.Rows != row.Rows {
			return fmt.Errorf("table %s.%s loaded part %s with %d rows, which is not in this version",
				t.def.Database, t.def.Name, row.Name, row.Rows)
		}
		delete(missing, row.Name)
	}
	for name, p := range missing {
		return fmt.Errorf("part %s of table %s.%s, in %s, %w", name, t.def.Database, t.def.Name, layout.Pack(p.Location.Pack),
			ErrNotLoaded)
	}
	return nil
}

// unload takes a table out of the engine, which first waits for stray readers.
func (l *loader) unload(ctx context.Context, t *table) error {
	if err := l.engine.Exec(ctx, "DROP DATABASE IF EXISTS "+t.database+" SYNC"); err != nil {
		return err
	}
	if err := os.RemoveAll(filepath.Dir(l.tableDir(t))); err != nil {
		return err
	}
	for _, st := range t.stubs {
		l.stubs.release(st)
	}
	t.attached, t.stubs = false, map[string]*stub{}
	return nil
}
