// Package fsck compares the catalog with the bucket. It only reads.
package fsck

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/storage/objstore"
	"github.com/tidehouse/tidehouse/internal/storage/pack"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	"github.com/tidehouse/tidehouse/metasvc/internal/catalog"
	"github.com/tidehouse/tidehouse/metasvc/internal/journal"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const parallelPacks = 8

// Store is the part of objstore.Store that a check uses.
type Store interface {
	pack.Source
	List(ctx context.Context, folder string, visit func(key string, size int64)) error
}

// Check is one run. The caller keeps all that Catalog retains from being collected until it ends.
type Check struct {
	Store   Store
	Catalog *catalog.Version
	Journal journal.Audit
	// Pending tells why a pack that Catalog does not name is no fault, or returns "" if it is one.
	Pending func(key string) string
	// Newest returns the cluster's version at the moment.
	Newest func() uint64
	// Quick leaves packs unread.
	Quick bool
}

// use is a part, and the table that shows it.
type use struct {
	table *storev1.Table
	part  *storev1.Part
}

// Run fails only if it cannot tell the state of the bucket.
func (c Check) Run(ctx context.Context) (*adminv1.FsckResponse, error) {
	r := &report{reply: &adminv1.FsckResponse{Version: c.Catalog.Number, Records: uint64(len(c.Journal.Records))}}
	for _, key := range slices.Sorted(maps.Keys(c.Journal.Records)) {
		if err := c.Journal.Records[key]; err != nil {
			r.add(problemOf(err), key, damage{detail: err.Error()})
		}
	}
	needed, sizes := uses(c.Catalog), map[string]int64{}
	err := c.Store.List(ctx, "", func(key string, size int64) {
		if needed[key] != nil {
			sizes[key] = size
		} else {
			c.judgeStray(r, key)
		}
	})
	if err != nil {
		return nil, err
	}
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(parallelPacks)
	for _, key := range slices.Sorted(maps.Keys(needed)) {
		size, found := sizes[key]
		r.count(len(needed[key]), size)
		if !found {
			r.add(adminv1.Problem_PROBLEM_MISSING, key, affecting(needed[key], "")...)
			continue
		}
		g.Go(func() error { return c.checkPack(ctx, r, key, size, needed[key]) })
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	return r.finish(), nil
}

// uses returns the parts of all retained versions, by the key of their pack.
func uses(v *catalog.Version) map[string][]use {
	found := map[string][]use{}
	for _, t := range v.Tables {
		for _, b := range t.Buckets {
			for _, p := range b.Parts {
				key := layout.Pack(p.Location.Pack)
				found[key] = append(found[key], use{t.LastDef(), p})
			}
		}
	}
	return found
}

// judgeStray reports on a key that is no retained part's pack.
func (c Check) judgeStray(r *report, key string) {
	kind, version := layout.Parse(key)
	switch _, audited := c.Journal.Records[key]; {
	case audited:
	case kind == layout.Foreign:
		if !strings.HasSuffix(key, "/") { // Some servers list folders.
			r.reply.Foreign++
		}
	case c.Catalog.Retired[strings.TrimPrefix(key, layout.Packs)] != nil:
		r.add(adminv1.Problem_PROBLEM_PENDING, key, damage{detail: "it has been repacked, and is about to be collected"})
	case kind == layout.OfPack:
		if why := c.Pending(key); why != "" {
			r.add(adminv1.Problem_PROBLEM_PENDING, key, damage{detail: why})
		} else {
			r.add(adminv1.Problem_PROBLEM_ORPHANED, key, damage{detail: "no retained version needs it, and no writer is at work on it"})
		}
	case version <= c.Journal.Checkpoint:
		r.add(adminv1.Problem_PROBLEM_PENDING, key, damage{detail: "it goes with the next checkpoint"})
	case version > c.Newest()+1: // A spill is written before its version exists.
		r.add(adminv1.Problem_PROBLEM_ORPHANED, key, damage{detail: "it is of a version that the cluster has not reached"})
	}
}

func (c Check) checkPack(ctx context.Context, r *report, key string, size int64, parts []use) error {
	var o *pack.Object
	var opened error
	if !c.Quick {
		o, opened = pack.OpenObject(ctx, c.Store, key, size)
	}
	var found []damage
	var problem adminv1.Problem
	outcomes := map[uint64]error{} // by offset, since clones share parts
	for _, u := range parts {
		at := u.part.Location
		err, checked := outcomes[at.Offset]
		switch {
		case checked:
		case at.Offset+at.Length >= uint64(size):
			err = fmt.Errorf("%w: the pack is cut short at %d bytes", seal.ErrCorrupt, size)
		case o == nil || opened != nil:
			err = opened
		default:
			err = o.CheckPart(ctx, at)
		}
		if outcomes[at.Offset] = err; err == nil {
			continue
		}
		if problem = problemOf(err); problem == 0 {
			return err
		}
		found = append(found, damage{u, err.Error()})
	}
	if found == nil && o != nil {
		if err := o.CheckTrailer(ctx); err != nil {
			if problem = problemOf(err); problem == 0 {
				return err
			}
			found = affecting(parts, "the part is whole, but the end of the pack is not: "+err.Error())
		}
	}
	if found != nil {
		r.add(problem, key, found...)
	}
	return nil
}

// problemOf returns 0 for an error that says nothing about the object.
func problemOf(err error) adminv1.Problem {
	switch {
	case errors.Is(err, objstore.ErrNotFound):
		return adminv1.Problem_PROBLEM_MISSING
	case errors.Is(err, seal.ErrCorrupt), errors.Is(err, seal.ErrNewer): // A damaged format number looks newer.
		return adminv1.Problem_PROBLEM_CORRUPT
	}
	return 0
}
