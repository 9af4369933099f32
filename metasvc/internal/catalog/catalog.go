// Package catalog is the cluster's schemas and parts, and the rules by which edits change them. It does no I/O.
package catalog

import (
	"maps"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// DefaultDatabase exists from version 0.
const DefaultDatabase = "default"

// Version is the catalog at one moment. Once published, neither it nor anything that it points to changes.
type Version struct {
	Number uint64
	// Listed is the last version that created or dropped a database or table, or a later one.
	Listed    uint64
	Databases map[string]*storev1.Database
	Tables    map[string]*Table // by id
}

// Table is a table and its parts.
type Table struct {
	Def *storev1.Table
	// LastSequence never goes back, so a part's name is never used twice.
	LastSequence uint64
	Buckets      []Bucket
}

// Bucket is the parts of one bucket, in the order of their commits.
type Bucket struct {
	Version     uint64 // the last that changed it
	Rows, Bytes uint64 // sums over Parts
	Parts       []*storev1.Part
}

func (b *Bucket) add(p *storev1.Part) {
	b.Parts = append(b.Parts, p)
	b.Rows += p.Rows
	b.Bytes += p.Bytes
}

// Catalog is the newest state, which edits change in place. It is not safe for concurrent use.
type Catalog struct {
	head  Version
	names map[tableName]string // the ids of head.Tables
	// tickets has, by nonce, every ended ticket whose base is at least floor. Those below can never commit.
	tickets map[string]*storev1.EndedTicket
	floor   uint64
}

type tableName struct{ database, name string }

func nameOf(def *storev1.Table) tableName { return tableName{def.Database, def.Name} }

// New returns version 0.
func New() *Catalog {
	return &Catalog{
		head: Version{
			Databases: map[string]*storev1.Database{DefaultDatabase: {Name: DefaultDatabase}},
			Tables:    map[string]*Table{},
		},
		names:   map[tableName]string{},
		tickets: map[string]*storev1.EndedTicket{},
	}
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
