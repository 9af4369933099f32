package meta

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Head is one version of the catalog, without the parts. It never changes.
type Head struct {
	Version   uint64
	Databases map[string]*storev1.Database
	Records   *Records
	Snapshots []*storev1.NamedSnapshot
	Switches  *storev1.Switches
	// Collected changes whenever a pack may have gone.
	Collected uint64
	// Today is set only in an earlier version that a user reads. It is the current version, whose access rules apply.
	Today *Head
	// LastNames has, by id, those of an earlier version's tables that have had another since. An empty one is not known.
	LastNames map[string]*clusterv1.TableName

	tables map[string]*Table      // by id
	ids    map[[2]string]string   // by database and name
	views  map[[2]string][]string // the ids of materialized views, by their source's database and name
}

// Table is a table at one version.
type Table struct {
	Def   *storev1.Table
	State *storev1.TableState // may be nil
	// Buckets has an entry for each bucket, in order.
	Buckets []*clusterv1.BucketSummary
}

// Totals sums the table's buckets.
func (t *Table) Totals() (parts, rows, bytes uint64) {
	for _, b := range t.Buckets {
		parts, rows, bytes = parts+b.Parts, rows+b.Rows, bytes+b.Bytes
	}
	return parts, rows, bytes
}

// Table returns the table of this name, or nil.
func (h *Head) Table(database, name string) *Table { return h.named(database, name, false) }

// Detached returns the detached table of this name, or nil.
func (h *Head) Detached(database, name string) *Table { return h.named(database, name, true) }

func (h *Head) named(database, name string, detached bool) *Table {
	if t := h.tables[h.ids[[2]string{database, name}]]; t != nil && t.Def.Detached == detached {
		return t
	}
	return nil
}

// ByID returns the table with this id, or nil.
func (h *Head) ByID(id string) *Table { return h.tables[id] }

// WithOnlyBuckets returns a copy of the version in which a table that it has is empty but for these buckets.
func (h *Head) WithOnlyBuckets(tableID string, buckets map[uint32]bool) *Head {
	t := *h.tables[tableID]
	t.Buckets = slices.Clone(t.Buckets)
	for i, b := range t.Buckets {
		if !buckets[b.Index] {
			t.Buckets[i] = &clusterv1.BucketSummary{Index: b.Index}
		}
	}
	narrow := *h
	narrow.tables = maps.Clone(h.tables)
	narrow.tables[tableID] = &t
	return &narrow
}

// Tables returns the tables that are not detached, ordered by database and name.
func (h *Head) Tables() []*Table {
	return slices.DeleteFunc(h.All(), func(t *Table) bool { return t.Def.Detached })
}

// All returns all tables, ordered by database and name.
func (h *Head) All() []*Table {
	return slices.SortedFunc(maps.Values(h.tables), func(a, b *Table) int {
		return cmp.Or(cmp.Compare(a.Def.Database, b.Def.Database), cmp.Compare(a.Def.Name, b.Def.Name))
	})
}

// Unordered yields all tables, detached ones too, without the cost of sorting them.
func (h *Head) Unordered() iter.Seq[*Table] { return maps.Values(h.tables) }

// ViewsOf returns the materialized views that inserts into a table run.
func (h *Head) ViewsOf(def *storev1.Table) []*Table {
	var views []*Table
	for _, id := range slices.Sorted(slices.Values(h.views[[2]string{def.Database, def.Name}])) {
		views = append(views, h.tables[id])
	}
	return views
}

// NeedDatabase returns ClickHouse's error if the database does not exist.
func (h *Head) NeedDatabase(name string) error {
	if h.Databases[name] == nil {
		return cherr.New(cherr.UnknownDatabase, "Database %s does not exist", name)
	}
	return nil
}

// Lake returns the Iceberg catalog that a database stands for, or nil.
func (h *Head) Lake(database string) *storev1.Lake { return h.Databases[database].GetLake() }

// NeedTable returns the table, or ClickHouse's error.
func (h *Head) NeedTable(database, name string) (*Table, error) {
	if t := h.Table(database, name); t != nil {
		return t, nil
	}
	if err := h.NeedDatabase(database); err != nil {
		return nil, err
	}
	return nil, cherr.New(cherr.UnknownTable, "Table %s.%s does not exist", database, name)
}

// Current returns a version no older than any commit that was acknowledged, on any node, before the call.
func (c *Client) Current(ctx context.Context) (*Head, error) {
	known := c.head.Get()
	req := &clusterv1.CurrentRequest{KnownVersion: known.Version, KnownEpoch: c.Placement.Get().Epoch}
	delta, err := call(ctx, c, clusterv1.MetaServiceClient.Current, req)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(c.notePlacement(delta.ClusterId, delta.Placement), c.raiseFormat(delta.Format)); err != nil {
		return nil, err
	}
	head := known.apply(delta)
	if head != known {
		c.head.Update(func(h *Head) *Head {
			if h.Version > head.Version {
				return h
			}
			return head
		})
	}
	return head, nil
}

// Known returns the newest version that the node has seen, which may be old.
func (c *Client) Known() *Head { return c.head.Get() }

// Await returns the current version, or the first later one that the node learns of, that ok accepts.
func (c *Client) Await(ctx context.Context, ok func(*Head) bool) (*Head, error) {
	if _, err := c.Current(ctx); err != nil {
		return nil, err
	}
	return c.head.Await(ctx, ok)
}

// Changed returns a channel that closes when Known next changes.
func (c *Client) Changed() <-chan struct{} {
	_, changed := c.head.Watch()
	return changed
}

// apply returns the version that metad's delta leads to from this one.
func (h *Head) apply(delta *clusterv1.CurrentResponse) *Head {
	if delta.Version == h.Version && delta.Listing == nil {
		return h
	}
	next := &Head{
		Version: delta.Version, Databases: h.Databases, Records: h.Records, Snapshots: h.Snapshots, Switches: h.Switches,
		ids: h.ids, views: h.views, tables: make(map[string]*Table, len(h.tables)),
	}
	maps.Copy(next.tables, h.tables)
	next.Collected = delta.Collected
	for _, change := range delta.Tables {
		next.tables[change.TableId] = h.tables[change.TableId].apply(change)
	}
	if delta.Listing == nil {
		return next
	}
	next.Records = newRecords(delta.Version, delta.Listing.Records)
	next.Snapshots, next.Switches = delta.Listing.Snapshots, delta.Listing.Switches
	next.Databases, next.ids, next.views = map[string]*storev1.Database{}, map[[2]string]string{}, map[[2]string][]string{}
	for _, db := range delta.Listing.Databases {
		next.Databases[db.Name] = db
	}
	live := make(map[string]*Table, len(delta.Listing.TableIds))
	for _, id := range delta.Listing.TableIds {
		t := next.tables[id]
		live[id] = t
		next.ids[[2]string{t.Def.Database, t.Def.Name}] = id
		if source := t.Def.View.GetSource(); source != nil && !t.Def.Detached {
			name := [2]string{source.Database, source.Name}
			next.views[name] = append(next.views[name], id)
		}
	}
	next.tables = live
	return next
}

// apply returns the table after a change. t is nil for a new one.
func (t *Table) apply(change *clusterv1.TableChange) *Table {
	next := &Table{}
	if t != nil {
		next.Def, next.State, next.Buckets = t.Def, t.State, slices.Clone(t.Buckets)
	}
	if change.Table != nil { // All its buckets come with it, since their count may have changed.
		next.Def, next.Buckets = change.Table, nil
	}
	next.State = cmp.Or(change.State, next.State)
	for i := uint32(len(next.Buckets)); i < next.Def.Buckets; i++ {
		next.Buckets = append(next.Buckets, &clusterv1.BucketSummary{Index: i})
	}
	for _, b := range change.Buckets {
		next.Buckets[b.Index] = b
	}
	return next
}

// HasColumn reports whether the table defines a column.
func (t *Table) HasColumn(name string) bool {
	return slices.ContainsFunc(t.Def.Columns, func(c *storev1.Column) bool { return c.Name == name })
}
