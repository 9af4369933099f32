package publish

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
)

// mergeFiles replaces small files by larger ones, in a snapshot of its own.
func (r *round) mergeFiles(ctx context.Context) error {
	runs := smallFiles(r.state.Groups, r.minFiles, r.fileBytes)
	if len(runs) == 0 {
		return nil
	}
	partitions := map[string]map[int]any{}
	notePartition := func(f iceberg.DataFile) { partitions[path.Base(f.FilePath())] = f.Partition() }
	if err := r.eachFile(r.snapshot, map[string]bool{}, notePartition); err != nil {
		return err
	}
	tasks, rows := make([]task, len(runs)), make([]uint64, len(runs))
	for i, run := range runs {
		t := &tasks[i]
		t.partition = partitions[run[0].Name]
		for _, f := range run {
			t.smallFiles, t.bytes, rows[i] = append(t.smallFiles, f.Name), t.bytes+f.Bytes, rows[i]+f.Rows
		}
	}
	added, err := r.writeAll(ctx, tasks)
	if err != nil {
		return err
	}
	next := *r.state
	for i, f := range added {
		if f == nil || uint64(f.Count()) != rows[i] {
			return fmt.Errorf("%d small files did not give their %d rows", len(runs[i]), rows[i])
		}
		next.Groups = replaceFiles(next.Groups, runs[i], fileOf(f))
	}
	return r.commit(ctx, &next, added, true)
}

// eachFile visits a snapshot's files, but not those of the manifests that are in seen, to which it adds the rest by base name.
func (r *round) eachFile(s *table.Snapshot, seen map[string]bool, visit func(iceberg.DataFile)) error {
	manifests, err := s.Manifests(r.table.Files)
	for _, m := range manifests {
		if seen[path.Base(m.FilePath())] {
			continue
		}
		seen[path.Base(m.FilePath())] = true
		for e, err := range m.Entries(r.table.Files, true) {
			if err != nil {
				return err
			}
			visit(e.DataFile())
		}
	}
	return err
}

// tidy expires snapshots, and then deletes the files that none needs.
func (r *round) tidy(ctx context.Context) error {
	properties := r.table.Properties()
	if !properties.GetBool("gc.enabled", true) {
		return nil
	}
	if ids := expired(r.table.Metadata(), time.Now().Add(-r.retention)); len(ids) > 0 {
		if err := r.target.Commit(ctx, r.table, table.NewRemoveSnapshotsUpdate(ids, false)); err != nil {
			return err
		}
		if err := r.reopen(ctx); err != nil {
			return err
		}
	}
	if err := r.sweep(); err != nil || !properties.GetBool(table.MetadataDeleteAfterCommitEnabledKey, false) {
		return err
	}
	return r.target.Trim(ctx, r.table)
}

// expired returns Tidehouse's snapshots that had a successor before a time, and that no tag or other branch leads to.
func expired(m table.Metadata, before time.Time) (ids []int64) {
	kept := map[int64]bool{}
	for name, ref := range m.Refs() {
		for s := m.SnapshotByID(ref.SnapshotID); s != nil; s = m.SnapshotByID(*s.ParentSnapshotID) {
			kept[s.SnapshotID] = true
			if name == table.MainBranch || ref.SnapshotRefType != table.BranchRef || s.ParentSnapshotID == nil {
				break
			}
		}
	}
	all := slices.SortedFunc(slices.Values(m.Snapshots()), func(a, b table.Snapshot) int {
		return cmp.Compare(a.SequenceNumber, b.SequenceNumber)
	})
	for _, s := range all { // After a rollback, or another branch's commit, the next in sequence is not the successor.
		if s.ParentSnapshotID != nil && s.TimestampMs > before.UnixMilli() {
			kept[*s.ParentSnapshotID] = true
		}
	}
	for i := 0; i+1 < len(all); i++ {
		if s := &all[i]; !kept[s.SnapshotID] && summary(s, stateKey) != "" && all[i+1].TimestampMs <= before.UnixMilli() {
			ids = append(ids, s.SnapshotID)
		}
	}
	return ids
}

// spent reports whether a file is one of Tidehouse's for this table, written for a sequence number that has been used.
// No round that is still running can commit it, so it is needed only if a snapshot has it now.
func spent(name, prefix string, lastSequence int64) bool {
	rest, ours := strings.CutPrefix(name, prefix)
	number, rest, _ := strings.Cut(rest, "-")
	id, ending, _ := strings.Cut(rest, ".")
	sequence, err := strconv.ParseInt(number, 10, 64)
	knownEnding := slices.Contains([]string{"parquet", "avro", "list.avro", "state"}, ending)
	return ours && err == nil && sequence <= lastSequence && layout.IsID(id) && knownEnding
}

// sweep deletes those of our files and unfinished uploads that no snapshot has, and no running round can commit.
func (r *round) sweep() error {
	m, files := r.table.Metadata(), r.table.Files
	needed := map[string]bool{}
	for _, s := range m.Snapshots() {
		needed[path.Base(s.ManifestList)], needed[summary(&s, stateKey)] = true, true
		if err := r.eachFile(&s, needed, func(f iceberg.DataFile) { needed[path.Base(f.FilePath())] = true }); err != nil {
			return err
		}
	}
	orphan := func(folder, name string) bool {
		name = strings.TrimPrefix(name, folder+"/")
		return spent(name, namePrefix(r.table), m.LastSequenceNumber()) && !needed[name]
	}
	data := root(r.table) + "/data"
	for _, folder := range []string{data, root(r.table) + "/metadata"} {
		if err := files.WalkDir(folder, func(name string, _ fs.DirEntry, _ error) error {
			if orphan(folder, name) {
				return files.Remove(name)
			}
			return nil
		}); err != nil {
			return err
		}
	}
	unfinished, _ := files.Unfinished(data) // Keys that may not list uploads leave them to the bucket's own rules.
	for _, name := range unfinished {
		if orphan(data, name) {
			if err := files.Abort(name); err != nil {
				return err
			}
		}
	}
	return nil
}
