package backup

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/storage/objstore"
	"github.com/tidehouse/tidehouse/internal/storage/pack"
	"github.com/tidehouse/tidehouse/metasvc/internal/catalog"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Source is a version of a cluster. The caller keeps it from being collected.
type Source struct {
	Store     Store
	ClusterID string
	Catalog   *catalog.Version
	Version   uint64
	Format    uint32
}

// Take makes a backup, and returns its index and what it had to copy. A failure leaves no backup, only packs
// that the next need not copy.
func Take(ctx context.Context, src Source, to Store, nodes Nodes, now time.Time) (*storev1.BackupIndex, Volume, error) {
	contents := contentsOf(src.Catalog, src.Version)
	contents.Id, contents.Format = newID(now), src.Format
	here, err := sizes(ctx, src.Store, layout.Packs)
	if err != nil {
		return nil, Volume{}, err
	}
	there, err := sizes(ctx, to, packFolder)
	if err != nil {
		return nil, Volume{}, err
	}
	all := transfersOf(contents.Tables)
	err = each(ctx, all, func(ctx context.Context, t *transfer) error {
		var found bool
		t.from = layout.Pack(t.name)
		if t.size, found = here[t.from]; !found {
			return fmt.Errorf("%s/%s: %w", src.Store, t.from, objstore.ErrNotFound)
		}
		return t.planSaving(ctx, src.Store, destination{to, packFolder, src.Format}, there)
	})
	if err != nil {
		return nil, Volume{}, err
	}
	if err := save(ctx, all, src.Store, to, nodes); err != nil {
		return nil, Volume{}, err
	}
	contents.Tables = relocated(contents.Tables, all)
	var lacking []*transfer
	for _, t := range all {
		if contents.PackBytes[t.result.name] = t.result.size; t.copied {
			lacking = append(lacking, t)
		}
	}
	if err := to.Write(ctx, contentsFolder+contents.Id, contents); err != nil {
		return nil, Volume{}, err
	}
	whole := volumeOf(all)
	index := &storev1.BackupIndex{
		Id: contents.Id, ClusterId: src.ClusterID, Version: src.Version, UnixMillis: now.UnixMilli(),
		Tables: uint64(len(contents.Tables)), Packs: whole.Packs, Bytes: whole.Bytes,
	}
	return index, volumeOf(lacking), to.Write(ctx, indexFolder+index.Id, index)
}

// save copies the packs that have been asked for. A node's copy counts only if metad finds it, since the address of the
// destination may mean another server where the node runs.
func save(ctx context.Context, transfers []*transfer, from, to Store, nodes Nodes) error {
	nodes.copy(ctx, unfinished(transfers))
	if volumeOf(transfers).Nodes > 0 {
		there, err := sizes(ctx, to, packFolder)
		if err != nil {
			return err
		}
		for _, t := range transfers {
			t.copied = t.copied && there[packFolder+t.result.name] == t.result.size
		}
	}
	return copyHere(ctx, transfers, from, to)
}

// planSaving asks for the needed parts of a pack, unless a store of backups has them. there has the sizes of its packs, by key.
func (t *transfer) planSaving(ctx context.Context, from Store, to destination, there map[string]uint64) error {
	whole, err := t.whole(ctx, from)
	if err != nil {
		return err
	}
	if whole {
		// No cluster uses a pack's name twice. If the sizes differ, one was cut short, and must not replace the other.
		if kept, found := there[packFolder+t.name]; found && kept >= t.size {
			t.result = t.same(t.name, kept)
			return nil
		}
		t.plan(to, t.name, true)
		return nil
	}
	name := t.subsetName(to.format)
	if kept, found := there[packFolder+name]; found {
		places, err := pack.ReadParts(ctx, to.store, packFolder+name, int64(kept))
		if err != nil && !pack.Damaged(err) {
			return err
		}
		if len(places) == len(t.parts) {
			t.result = result{name, kept, map[uint64]*storev1.Location{}}
			for i, at := range t.parts {
				t.result.places[at.Offset] = places[i]
			}
			return nil
		}
	}
	t.plan(to, name, false)
	return nil
}

// subsetName is the same for all backups of one format that need the same parts of a pack, so that they share the copy.
func (t *transfer) subsetName(format uint32) string {
	sum := sha256.New()
	fmt.Fprint(sum, format)
	for _, at := range t.parts {
		fmt.Fprint(sum, " ", at.Offset)
	}
	return fmt.Sprintf("%s-%x", t.name, sum.Sum(nil)[:16])
}

func contentsOf(v *catalog.Version, version uint64) *storev1.BackupContents {
	c := &storev1.BackupContents{PackBytes: map[string]uint64{}}
	databases := maps.Clone(v.Databases) // They have no history.
	for _, t := range v.Tables {
		if def := t.DefAt(version); def != nil && !model.IsTemporary(def.Database) {
			c.Tables = append(c.Tables, &storev1.BackupTable{Table: def, Parts: t.PartsAt(version)})
			databases[def.Database] = cmp.Or(databases[def.Database], &storev1.Database{Name: def.Database})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(databases)) {
		if !model.IsTemporary(name) {
			c.Databases = append(c.Databases, databases[name])
		}
	}
	for _, key := range slices.Sorted(maps.Keys(v.Records)) {
		if r := v.Records[key]; r.GetSession() == nil {
			c.Records = append(c.Records, r)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(v.CursorSets)) {
		g := proto.CloneOf(v.CursorSets[key])
		for _, o := range g.Cursors {
			if o.Version > version {
				o.Position = -1
			}
		}
		c.CursorSets = append(c.CursorSets, g)
	}
	slices.SortFunc(c.Tables, func(a, b *storev1.BackupTable) int {
		return cmp.Or(cmp.Compare(a.Table.Database, b.Table.Database), cmp.Compare(a.Table.Name, b.Table.Name))
	})
	return c
}

func sizes(ctx context.Context, s Store, folder string) (map[string]uint64, error) {
	found := map[string]uint64{}
	return found, s.List(ctx, folder, func(key string, size int64) { found[key] = uint64(size) })
}
