package backup

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/storage/pack"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// transfer is the parts of one pack that are to be copied.
type transfer struct {
	name  string              // the pack's, at the source
	from  string              // its key
	size  uint64              // and its size
	parts []*storev1.Location // those that are needed, each once and in order
	table *storev1.Table      // one that needs it

	// The rest is about the copy.
	order  *clusterv1.PackCopy // nil if the destination has it already
	result result
	copied bool
	by     string // the node that has made it; empty for metad
}

// result is a copy of a pack, or of some of its parts.
type result struct {
	name   string
	size   uint64
	places map[uint64]*storev1.Location // by each part's offset at the source
}

// Volume is an amount of packs, and how many nodes have copied some of them.
type Volume struct {
	Packs, Bytes uint64
	Nodes        uint32
}

func volumeOf(transfers []*transfer) (v Volume) {
	nodes := map[string]bool{}
	for _, t := range transfers {
		v.Packs, v.Bytes = v.Packs+1, v.Bytes+t.result.size
		if t.by != "" {
			nodes[t.by] = true
		}
	}
	v.Nodes = uint32(len(nodes))
	return v
}

// transfersOf returns one for each pack of these tables, without its keys and size.
func transfersOf(tables []*storev1.BackupTable) []*transfer {
	var all []*transfer
	byName := map[string]*transfer{}
	for _, table := range tables {
		for _, p := range table.Parts {
			t := byName[p.Location.Pack]
			if t == nil {
				t = &transfer{name: p.Location.Pack, table: table.Table}
				all, byName[t.name] = append(all, t), t
			}
			t.parts = append(t.parts, p.Location)
		}
	}
	for _, t := range all {
		t.parts = pack.Distinct(t.parts)
	}
	return all
}

// relocated returns copies of the tables whose parts are where the transfers have put them.
func relocated(tables []*storev1.BackupTable, transfers []*transfer) []*storev1.BackupTable {
	results := make(map[string]result, len(transfers))
	for _, t := range transfers {
		results[t.name] = t.result
	}
	moved := make([]*storev1.BackupTable, len(tables))
	for i, table := range tables {
		moved[i] = proto.CloneOf(table)
		for _, p := range moved[i].Parts {
			p.Location = proto.CloneOf(results[p.Location.Pack].places[p.Location.Offset])
		}
	}
	return moved
}

// each returns once no work is under way.
func each(ctx context.Context, transfers []*transfer, work func(context.Context, *transfer) error) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(parallelCopies)
	for _, t := range transfers {
		g.Go(func() error {
			if err := work(ctx, t); err != nil {
				return fmt.Errorf("copy table %s.%s: %w", t.table.Database, t.table.Name, err)
			}
			return nil
		})
	}
	return g.Wait()
}

// whole reports whether all of the pack's parts are needed. If a damaged trailer leaves that open, they are not.
func (t *transfer) whole(ctx context.Context, from Store) (bool, error) {
	if n := t.parts[0].PackParts; n != 0 {
		return int(n) == len(t.parts), nil
	}
	all, err := pack.ReadParts(ctx, from, t.from, int64(t.size))
	if pack.Damaged(err) {
		return false, nil
	}
	return len(all) == len(t.parts), err
}

// same describes a copy that is the pack byte for byte.
func (t *transfer) same(name string, size uint64) result {
	r := result{name, size, map[uint64]*storev1.Location{}}
	for _, at := range t.parts {
		r.places[at.Offset] = &storev1.Location{
			Pack: name, Offset: at.Offset, Length: at.Length, PackParts: uint32(len(t.parts)), PackBytes: size,
		}
	}
	return r
}

// destination is a folder for packs, and the format of those that are laid out anew there.
type destination struct {
	store  Store
	folder string
	format uint32
}

// plan asks for a pack of this name that has just the needed parts.
func (t *transfer) plan(to destination, name string, whole bool) {
	t.order = &clusterv1.PackCopy{From: t.from, Size: t.size, Parts: t.parts, Whole: whole, Format: to.format, Folder: to.folder, Name: name}
}

// finish notes that a node, or with "" metad, has made the pack that was asked for.
func (t *transfer) finish(node string, copied *clusterv1.CopyResponse) {
	t.copied, t.by, t.result = true, node, result{t.order.Name, copied.Size, copied.Places}
	if t.order.Whole {
		t.result = t.same(t.order.Name, copied.Size)
	}
}

// unfinished returns the transfers whose packs have been asked for, and not yet made.
func unfinished(transfers []*transfer) []*transfer {
	return slices.DeleteFunc(slices.Clone(transfers), func(t *transfer) bool { return t.order == nil || t.copied })
}

// copyHere makes those packs in this process.
func copyHere(ctx context.Context, transfers []*transfer, from, to Store) error {
	return each(ctx, unfinished(transfers), func(ctx context.Context, t *transfer) error {
		copied, err := pack.Copy(ctx, from, to, t.order)
		if err == nil {
			t.finish("", copied)
		}
		return err
	})
}
