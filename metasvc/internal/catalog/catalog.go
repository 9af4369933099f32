// Package catalog is the cluster's schemas and parts, and the rules by which edits change them. It does no I/O.
package catalog

import (
	"maps"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// DefaultDatabase exists from version 0.
const DefaultDatabase = "default"

// Version is the catalog at one moment, with the history that it retains: every version from Horizon on,
// those of Snapshots, and what is Kept. Once published, neither it nor anything that it points to changes.
type Version struct {
	Number uint64
	// Listed is the last version that changed what a Listing holds, or a later one.
	Listed uint64
	// Collected is the last version that let go of a pack, or a later one.
	Collected uint64
	Horizon   uint64
	// Settled is the base below which no ticket can commit, so that a pack which nothing names is garbage. It is at most Horizon.
	Settled uint64
	// Kept is what running work reads below the horizon. Nothing new may begin to read it.
	Kept []*storev1.Kept
	// Retired has, by name, the packs whose parts have moved to others. It is replaced, never changed.
	Retired    map[string]*storev1.RetiredPack
	Databases  map[string]*storev1.Database
	Tables     map[string]*Table             // by id; dropped ones too
	Records    map[string]*storev1.Record    // by key; replaced, never changed
	CursorSets map[string]*storev1.CursorSet // likewise
	Snapshots  []*storev1.NamedSnapshot
	Switches   *storev1.Switches
	marks      []*storev1.Mark // rising in both version and time
	bytes      int             // about the size of what Since(0) returns
	// contentItems sums the items of all tables' contents.
	contentItems int
}

// Table is a table and its parts.
type Table struct {
	Def   *storev1.Table      // nil once it is dropped
	State *storev1.TableState // once it is dropped, only the version that did so
	// Buckets has all that the table has ever had. Those past Def.Buckets hold only history.
	Buckets []Bucket
	past    []*storev1.PastDefinition
	tokens  []*storev1.Token // the oldest first
	// contents is the inserts that it knows by their rows.
	contents contents
	// Neither counter goes back, so a part's name or id is never used twice.
	lastSequence, lastPart uint64
	// touched is the last version that changed anything in it, or a later one.
	touched uint64
}

// Bucket is the parts of one bucket, removed ones too, in the order of their ids.
type Bucket struct {
	Parts []*storev1.Part
	// Revision is the last version that changed Parts, and changed the last that added or removed one.
	Revision, changed uint64
	// forgotten is the highest version that removed a part which is no longer in Parts.
	forgotten uint64
	// moved is the last version that moved a part to another pack.
	moved  uint64
	totals // of the present parts
}

// totals sums parts that are not detached.
type totals struct{ parts, rows, bytes uint64 }

func (t *totals) add(p *storev1.Part) {
	if !p.Detached {
		t.parts, t.rows, t.bytes = t.parts+1, t.rows+p.Rows, t.bytes+p.Bytes
	}
}

func (t *totals) subtract(p *storev1.Part) {
	if !p.Detached {
		t.parts, t.rows, t.bytes = t.parts-1, t.rows-p.Rows, t.bytes-p.Bytes
	}
}

// Catalog is the newest state, which edits change in place. It is not safe for concurrent use.
type Catalog struct {
	head  Version
	names map[tableName]string // the ids of the tables that are not dropped
	// tickets has, by nonce, every ended ticket whose base is at least floor. Those below can never commit.
	tickets map[string]*storev1.EndedTicket
	floor   uint64
}

type tableName struct{ database, name string }

func nameOf(def *storev1.Table) tableName { return tableName{def.Database, def.Name} }

// New returns version 0.
func New() *Catalog {
	c := &Catalog{
		head: Version{
			Databases:  map[string]*storev1.Database{DefaultDatabase: {Name: DefaultDatabase}},
			Tables:     map[string]*Table{},
			Records:    map[string]*storev1.Record{},
			CursorSets: map[string]*storev1.CursorSet{},
			Retired:    map[string]*storev1.RetiredPack{},
			Switches:   &storev1.Switches{},
		},
		names:   map[tableName]string{},
		tickets: map[string]*storev1.EndedTicket{},
	}
	c.head.bytes = c.head.weighAll()
	return c
}

// Publish returns the present state as a version that later edits leave alone.
func (c *Catalog) Publish() *Version {
	v := c.head
	v.Databases, v.Tables = maps.Clone(v.Databases), maps.Clone(v.Tables)
	return &v
}

// TicketsBelow counts the ended tickets that this floor would let the catalog forget.
func (c *Catalog) TicketsBelow(floor uint64) int {
	n := 0
	for _, t := range c.tickets {
		if t.Ticket.Base < floor {
			n++
		}
	}
	return n
}
