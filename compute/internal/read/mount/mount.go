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
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/gateway"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/clickhouse/tuning"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// ErrNotLoaded means that the engine skipped a part, without saying why.
var ErrNotLoaded = errors.New("did not load")

// mount is a read-only table in the engine that holds exactly one set of parts. It stands alone in a
// database, under the user's name for it, and alone on a disk, so that refreshing it touches no other.
type mount struct {
	def      *storev1.Table
	database string
	uuid     string
	disk     int
	// lineage is the table, definition and buckets whose successive versions the mount may hold.
	lineage string

	// Guarded by Manager.mu.
	content string                   // names the set of parts
	parts   map[string]*storev1.Part // by name
	loading *outcome
	users   map[*snapshot]bool
	used    time.Time
	// linked counts its parts, covered ones too, and files their stubs.
	linked, files int
	// bytes estimates its memory in the engine, with that of its covered parts.
	bytes   int64
	rowSize float64
	order   func() order
	// awaited says that it was made for queries that have yet to come.
	awaited bool
	spoiled bool // it must not change again, only be dropped

	// Owned by whoever loads or drops the mount.
	attached bool
	stubs    map[string]*stub // by part name
}

func newMount(def *storev1.Table, lineage string, disk int) *mount {
	return &mount{
		def: def, lineage: lineage, disk: disk, database: engine.Prefix + "m_" + layout.NewID(), uuid: uuid.NewString(),
		users: map[*snapshot]bool{}, stubs: map[string]*stub{},
	}
}

func (mt *mount) diskName() string { return "disk" + strconv.Itoa(mt.disk) }

func (m *Manager) diskDir(mt *mount) string {
	return filepath.Join(m.engine.Dir(), "disks", mt.diskName())
}

func (m *Manager) tableDir(mt *mount) string {
	return filepath.Join(m.diskDir(mt), "store", mt.uuid[:3], mt.uuid)
}

// diskSQL defines the mount's disk. Every disk's cache has the same path, and so is the same cache.
func (m *Manager) diskSQL(mt *mount) string {
	const overheadPerPiece = 8 << 10
	sizes, list := tuning.Cache(m.Capacity()), ""
	sizes["max_elements"] = (uint64(m.cacheBytes) - m.Capacity()) / overheadPerPiece
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		list += fmt.Sprintf("%s = %d, ", name, sizes[name])
	}
	return fmt.Sprintf("disk(name = '%[1]s', type = 'cache', path = '"+cacheName+"', cache_policy = 'SLRU', %[2]s"+
		"disk = disk(name = '%[1]s_s3', type = 'object_storage', object_storage_type = 's3', metadata_type = 'local', "+
		"metadata_path = %[3]s, endpoint = %[4]s, access_key_id = %[5]s, secret_access_key = 'unused', "+
		"region = 'us-east-1', readonly = true, skip_access_check = true))",
		mt.diskName(), list, sqltext.Quote(m.diskDir(mt)+"/"), sqltext.Quote(m.gateway.Endpoint), sqltext.Quote(m.gateway.AccessKey))
}

// load makes the mount hold parts, reading only those that it lacks. Nothing may be querying it.
//
// A part costs ten requests to the gateway, so the files that describe it go through the engine's cache. The engine checks no
// sums in them, and a damaged copy could make it skip rows. So the copies are checked afterwards, and if any of the cache
// was dropped meanwhile, the mount is made again from the gateway alone.
func (m *Manager) load(ctx context.Context, mt *mount, parts map[string]*storev1.Part) error {
	doubted := m.doubts.watch()
	added, err := m.link(ctx, mt, parts)
	if err != nil {
		return err
	}
	loaded := m.activate(ctx, mt, parts, added, true)
	locations := make([]*storev1.Location, len(added))
	for i, st := range added {
		locations[i] = st.at
	}
	suspect := func(f *storev1.PartFile) bool { return loaded != nil || gateway.Describes(f) }
	if err := m.dropDamaged(ctx, mt.diskName(), locations, suspect); err != nil || !doubted() {
		return cmp.Or(loaded, err)
	}
	if err := m.empty(ctx, mt); err != nil {
		return err
	}
	if added, err = m.link(ctx, mt, parts); err != nil {
		return err
	}
	return m.activate(ctx, mt, parts, added, false)
}

// activate has the engine load the parts that have been added to the mount's folder.
func (m *Manager) activate(ctx context.Context, mt *mount, parts map[string]*storev1.Part, added []*stub, cached bool) (err error) {
	settings := url.Values{"enable_filesystem_cache": {strconv.FormatBool(cached)}, "remote_filesystem_read_method": {"read"}}
	if mt.attached {
		err = m.engine.ExecWith(ctx, settings, "SYSTEM RESTART DISK "+mt.diskName())
	} else {
		err = m.engine.ExecWith(ctx, settings, "CREATE DATABASE "+mt.database+" ENGINE = Atomic",
			fmt.Sprintf("ATTACH TABLE %s UUID '%s' %s", sqltext.Name(mt.database, mt.def.Name), mt.uuid,
				schema.Physical(mt.def, &storev1.Setting{Name: "disk", Value: m.diskSQL(mt)})))
		mt.attached = true
	}
	if err != nil {
		return err
	}
	for _, st := range added {
		if err := st.intact(); err != nil {
			return err
		}
	}
	return m.verify(ctx, mt, parts)
}

// link puts the parts that the mount lacks into its folder, and returns their stubs.
func (m *Manager) link(ctx context.Context, mt *mount, parts map[string]*storev1.Part) ([]*stub, error) {
	dir := m.tableDir(mt)
	if err := os.MkdirAll(filepath.Join(dir, "detached"), 0o700); err != nil {
		return nil, err
	}
	names := slices.DeleteFunc(slices.Collect(maps.Keys(parts)), func(name string) bool { return mt.stubs[name] != nil })
	added := make([]*stub, len(names))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(32)
	for i, name := range names {
		g.Go(func() (err error) {
			if added[i], err = m.stubs.acquire(ctx, parts[name].Location); err != nil {
				return err
			}
			return os.Symlink(added[i].path, filepath.Join(dir, name))
		})
	}
	err := g.Wait()
	for i, st := range added {
		if st != nil {
			mt.stubs[names[i]] = st
		}
	}
	return added, err
}

// verify compares the engine's active parts with those wanted. The engine skips a part that does not load, silently.
func (m *Manager) verify(ctx context.Context, mt *mount, parts map[string]*storev1.Part) error {
	rows, err := engine.Select[struct {
		Name string `ch:"name"`
		Rows uint64 `ch:"rows"`
	}](ctx, m.engine, "SELECT name, rows FROM system.parts WHERE active AND database = '"+mt.database+"'")
	if err != nil {
		return err
	}
	missing := maps.Clone(parts)
	for _, row := range rows {
		if p := parts[row.Name]; p == nil || p.Rows != row.Rows {
			return fmt.Errorf("table %s.%s loaded part %s with %d rows, which is not in this version", mt.def.Database, mt.def.Name, row.Name, row.Rows)
		}
		delete(missing, row.Name)
	}
	for name, p := range missing {
		return fmt.Errorf("part %s of table %s.%s, in %s, %w", name, mt.def.Database, mt.def.Name, layout.Pack(p.Location.Pack), ErrNotLoaded)
	}
	return nil
}

// empty takes a mount out of the engine, which first waits for stray readers.
func (m *Manager) empty(ctx context.Context, mt *mount) error {
	if err := m.engine.Exec(ctx, "DROP DATABASE IF EXISTS "+mt.database+" SYNC"); err != nil {
		return err
	}
	if err := os.RemoveAll(filepath.Dir(m.tableDir(mt))); err != nil {
		return err
	}
	for _, st := range mt.stubs {
		m.stubs.release(st)
	}
	mt.attached, mt.stubs = false, map[string]*stub{}
	return nil
}
