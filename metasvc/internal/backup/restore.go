package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/metasvc/internal/catalog"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// ErrExists means that the cluster has a table of a name that a restore would give.
var ErrExists = errors.New("already exists")

// Select returns the part of a backup that is one table, under another name unless as is empty.
func Select(c *storev1.BackupContents, table, as string) (*storev1.BackupContents, error) {
	if !strings.Contains(table, ".") {
		table = catalog.DefaultDatabase + "." + table
	}
	i := slices.IndexFunc(c.Tables, func(t *storev1.BackupTable) bool { return t.Table.Database+"."+t.Table.Name == table })
	if i < 0 {
		return nil, fmt.Errorf("%w: backup %s has no table %s", ErrNotFound, c.Id, table)
	}
	def := proto.CloneOf(c.Tables[i].Table)
	if database, name, ok := strings.Cut(as, "."); ok {
		def.Database, def.Name = database, name
	} else if as != "" {
		def.Name = as
	}
	if as != "" && (!usable(def.Database) || !usable(def.Name) || def.Database == "system" || strings.EqualFold(def.Database, "information_schema")) {
		return nil, fmt.Errorf("a table cannot be named %q", as)
	}
	database := &storev1.Database{Name: def.Database}
	if i := slices.IndexFunc(c.Databases, func(d *storev1.Database) bool { return d.Name == def.Database }); i >= 0 {
		database = c.Databases[i]
	}
	return &storev1.BackupContents{
		Id: c.Id, Format: c.Format, PackBytes: c.PackBytes, Databases: []*storev1.Database{database},
		Tables: []*storev1.BackupTable{{Table: def, Parts: c.Tables[i].Parts}},
	}, nil
}

// usable is stricter than CREATE TABLE: quotes here were surely meant as SQL's.
func usable(name string) bool {
	return name != "" && len(name) <= 255 && !strings.ContainsAny(name, "`\"\x00")
}

// Restoration brings a backup's tables into a cluster, as new tables in new packs.
type Restoration struct {
	contents  *storev1.BackupContents
	transfers []*transfer
	names     map[string]string // each pack's new name
}

// Plan names the packs for a ticket. It fails with ErrExists if v has one of the tables.
func Plan(c *storev1.BackupContents, v *catalog.Version, ticket *storev1.Ticket) (*Restoration, error) {
	taken := map[[2]string]bool{}
	for _, t := range v.Tables {
		taken[[2]string{t.Def.GetDatabase(), t.Def.GetName()}] = t.Def != nil
	}
	for _, t := range c.Tables {
		if taken[[2]string{t.Table.Database, t.Table.Name}] {
			return nil, fmt.Errorf("table %s.%s %w; drop it, or restore one table under another name", t.Table.Database, t.Table.Name, ErrExists)
		}
	}
	r := &Restoration{contents: c, transfers: transfersOf(c.Tables), names: map[string]string{}}
	for i, t := range r.transfers {
		r.names[t.name] = layout.PackName(ticket, i+1)
		t.from, t.size = packFolder+t.name, c.PackBytes[t.name]
	}
	return r, nil
}

// Volume is what Copy has copied.
func (r *Restoration) Volume() Volume { return volumeOf(r.transfers) }

// Keys returns all that Copy may write.
func (r *Restoration) Keys() []string {
	keys := make([]string, len(r.transfers))
	for i, t := range r.transfers {
		keys[i] = layout.Pack(r.names[t.name])
	}
	return keys
}

// Copy brings the tables' parts into the cluster's store, and none that only share their packs.
func (r *Restoration) Copy(ctx context.Context, from, cluster Store, nodes Nodes) error {
	err := each(ctx, r.transfers, func(ctx context.Context, t *transfer) error {
		whole, err := t.whole(ctx, from)
		t.plan(destination{cluster, layout.Packs, r.contents.Format}, r.names[t.name], whole)
		return err
	})
	if err != nil {
		return err
	}
	nodes.copy(ctx, r.transfers)
	return copyHere(ctx, r.transfers, from, cluster)
}

// Ops returns the edit that adds the tables, and the databases, accounts and functions that v lacks. The
// catalog numbers the parts anew in the order given, which keeps the order that FINAL sees.
func (r *Restoration) Ops(v *catalog.Version) []*storev1.Op {
	var ops []*storev1.Op
	for _, db := range r.contents.Databases {
		if v.Databases[db.Name] == nil {
			ops = append(ops, &storev1.Op{Kind: &storev1.Op_CreateDatabase{CreateDatabase: db}})
		}
	}
	for _, record := range r.contents.Records {
		if v.Records[record.Key] == nil {
			ops = append(ops, &storev1.Op{Kind: &storev1.Op_PutRecord{PutRecord: &storev1.Record{Key: record.Key, Kind: record.Kind}}})
		}
	}
	for _, g := range r.contents.CursorSets {
		seek := &storev1.AdvanceCursors{Set: g.Key, Seek: true}
		for _, o := range g.Cursors {
			seek.Moves = append(seek.Moves, &storev1.CursorMove{
				Stream: o.Stream, Partition: o.Partition, To: o.Position, StreamId: o.StreamId, Epoch: o.Epoch,
			})
		}
		for _, o := range v.CursorSets[g.Key].GetCursors() {
			if !slices.ContainsFunc(g.Cursors, func(old *storev1.Cursor) bool { return old.Stream == o.Stream && old.Partition == o.Partition }) {
				seek.Moves = append(seek.Moves, &storev1.CursorMove{Stream: o.Stream, Partition: o.Partition, To: -1})
			}
		}
		if v.CursorSets[g.Key] == nil || r.takesOver(g, v) {
			ops = append(ops, model.AdvanceStep(seek))
		}
	}
	for _, t := range relocated(r.contents.Tables, r.transfers) {
		t.Table.Id = layout.NewID()
		ops = append(ops,
			&storev1.Op{Kind: &storev1.Op_CreateTable{CreateTable: t.Table}},
			&storev1.Op{Kind: &storev1.Op_AddParts{AddParts: &storev1.AddParts{TableId: t.Table.Id, Parts: t.Parts}}})
	}
	return ops
}

// takesOver reports whether a restored table reads with a group, and none of v's does. Its offsets then go back with the rows.
func (r *Restoration) takesOver(g *storev1.CursorSet, v *catalog.Version) bool {
	reads := func(def *storev1.Table) bool {
		return model.KindOf(def).IsKafka() && strings.HasSuffix(g.Key, "/"+def.Kafka.Settings["kafka_group_name"])
	}
	for _, t := range v.Tables {
		if reads(t.Def) {
			return false
		}
	}
	return slices.ContainsFunc(r.contents.Tables, func(t *storev1.BackupTable) bool { return reads(t.Table) })
}
