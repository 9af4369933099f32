package scratch

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/watched"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Insert is an INSERT into tables of the cluster.
type Insert struct {
	// Tables are all that it writes. The first is the one that its SQL names, and the engine's views pass rows on to the others.
	Tables []*storev1.Table
	// Hash asks for the result's Hashes.
	Hash bool
	// Wire, if set, runs a request without Data in place of the engine's HTTP interface.
	Wire engine.Wire
	// Prepare returns the request, given the database of each table's scratch copy. It may create views in them.
	Prepare func(databases []string) (engine.Request, error)
}

// Inserted is what an INSERT has left in S3.
type Inserted struct {
	// Parts has those of each table, in the order in which the engine made them, which is the order that FINAL must see.
	Parts [][]*storev1.Part
	// Header is the engine's reply.
	Header http.Header
	// Hashes identifies the rows that the first table was given, if that was asked for.
	Hashes Hashes
}

// insertion is one run of an Insert.
type insertion struct {
	writer    *Writer
	ticket    *meta.Ticket
	scratches []*scratch
	// fromClient says that a client sends the rows, so that not reading them pauses the insert.
	fromClient bool
	paused     watched.Value[bool]
	uploaded   [][]localPart // for each scratch table
	hasher     *hasher       // nil unless Hashes were asked for
}

// Insert runs an INSERT on a scratch copy of each of its tables, and uploads all their parts under ticket.
func (w *Writer) Insert(ctx context.Context, ticket *meta.Ticket, insert Insert) (Inserted, error) {
	in := &insertion{writer: w, ticket: ticket, uploaded: make([][]localPart, len(insert.Tables))}
	defer func() {
		for _, s := range in.scratches {
			w.spares.replace(s)
		}
	}()
	var databases []string
	for i, def := range insert.Tables {
		s, err := w.spares.take(ctx, def, insert.Hash && i == 0)
		if err != nil {
			return Inserted{}, err
		}
		in.scratches = append(in.scratches, s)
		databases = append(databases, s.database)
	}
	if insert.Hash {
		in.hasher = &hasher{table: in.scratches[0]}
	}
	if insert.Hash && len(insert.Tables) > 1 && schema.Cancels(insert.Tables[0].Schema) {
		if err := in.hasher.countBlocks(ctx); err != nil {
			return Inserted{}, err
		}
	}
	req, err := insert.Prepare(databases)
	if err != nil {
		return Inserted{}, err
	}
	header, err := in.run(ctx, insert.Wire, req)
	if err != nil {
		return Inserted{}, err
	}
	return in.finish(ctx, header)
}

// run has the engine fill the scratch tables, and uploads parts meanwhile. If either fails, it stops the other.
func (in *insertion) run(ctx context.Context, wire engine.Wire, req engine.Request) (http.Header, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	in.fromClient = req.Data != nil || wire != nil && wire.Fed()
	finished := make(chan struct{})
	var uploading sync.WaitGroup
	uploading.Go(func() {
		if err := in.uploadUntil(ctx, finished); err != nil {
			cancel(err)
		}
	})
	header, err := send(ctx, in.writer.engine, wire, req, &in.paused)
	if err != nil {
		cancel(err)
	}
	close(finished)
	uploading.Wait()
	return header, context.Cause(ctx)
}

// finish uploads the parts that are left once the engine has replied.
func (in *insertion) finish(ctx context.Context, header http.Header) (Inserted, error) {
	last, _, err := in.list(ctx)
	if err != nil {
		return Inserted{}, err
	}
	if err := in.upload(ctx, last); err != nil {
		return Inserted{}, err
	}
	result := Inserted{Header: header, Parts: make([][]*storev1.Part, len(in.scratches))}
	for i, parts := range in.uploaded {
		if err := in.scratches[i].checkNoneLeft(parts); err != nil {
			return Inserted{}, err
		}
		slices.SortFunc(parts, func(a, b localPart) int { return cmp.Compare(a.block, b.block) })
		for _, p := range parts {
			result.Parts[i] = append(result.Parts[i], p.Part)
		}
	}
	if in.hasher != nil {
		result.Hashes, err = in.hasher.finish(ctx, header)
	}
	return result, err
}

// list returns the parts with rows that each scratch table holds now, and their size.
func (in *insertion) list(ctx context.Context) (all [][]localPart, bytes uint64, err error) {
	all = make([][]localPart, len(in.scratches))
	for i, s := range in.scratches {
		if all[i], err = s.list(ctx); err != nil {
			return nil, 0, err
		}
		all[i] = slices.DeleteFunc(all[i], func(p localPart) bool { return p.Rows == 0 })
		for _, p := range all[i] {
			bytes += p.Bytes
		}
	}
	return all, bytes, nil
}

// upload stores the parts of all the tables together, so that small ones share a pack.
func (in *insertion) upload(ctx context.Context, all [][]localPart) error {
	if in.hasher != nil {
		if err := in.hasher.add(ctx, all[0]); err != nil {
			return err
		}
	}
	if !model.KindOf(in.scratches[0].def).Stores() { // It has parts only for the sake of their hashes.
		all = slices.Concat([][]localPart{nil}, all[1:])
	}
	for i, parts := range all {
		if err := in.scratches[i].assignPartitions(ctx, parts); err != nil {
			return err
		}
		if err := stamp(in.scratches[i].def, parts); err != nil {
			return err
		}
	}
	if err := in.writer.uploadPacks(ctx, in.ticket, slices.Concat(all...)); err != nil {
		return err
	}
	for i, parts := range all {
		in.uploaded[i] = append(in.uploaded[i], parts...)
	}
	return nil
}

// uploadAndDrop takes parts out of the scratch tables once they are in S3, so that none is listed twice.
func (in *insertion) uploadAndDrop(ctx context.Context, all [][]localPart) error {
	if err := in.upload(ctx, all); err != nil {
		return err
	}
	for i, parts := range all {
		for _, p := range parts {
			if err := in.writer.engine.Exec(ctx, "ALTER TABLE "+in.scratches[i].table()+" DROP PART "+sqltext.Quote(p.name)); err != nil {
				return err
			}
		}
	}
	return nil
}
