package publish

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/tidehouse/tidehouse/internal/storage/lake"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
)

const (
	formatVersion = 2
	// Once a snapshot has maxManifests manifests, those with fewer than fullManifest files are combined into one.
	maxManifests, fullManifest = 32, 1000
)

func root(t *lake.Table) string { return strings.TrimRight(t.Location(), "/") }

func summary(s *table.Snapshot, key string) string {
	if s == nil || s.Summary == nil {
		return ""
	}
	return s.Summary.Properties[key]
}

// namePrefix begins the name of every file that Tidehouse writes for a table. The sequence number of its snapshot follows.
func namePrefix(t *lake.Table) string { return "tidehouse-" + t.Metadata().TableUUID().String() + "-" }

// newName names a file for the next snapshot. It is safe for concurrent use.
func (r *round) newName(folder, ending string) string {
	sequence := r.table.Metadata().LastSequenceNumber() + 1
	name := fmt.Sprintf("%s/%s/%s%d-%s%s", root(r.table), folder, namePrefix(r.table), sequence, layout.NewID(), ending)
	r.naming.Lock()
	defer r.naming.Unlock()
	r.uncommitted = append(r.uncommitted, name)
	return name
}

// commit makes a snapshot of the files that a state lists, of which added are new, and reads the table again.
// With sameRows the snapshot is marked as one that readers of changes can pass over.
func (r *round) commit(ctx context.Context, next *state, added []iceberg.DataFile, sameRows bool) error {
	parent := r.table.CurrentSnapshot()
	s := &table.Snapshot{
		SnapshotID: 1 + rand.Int64N(math.MaxInt64), SequenceNumber: r.table.Metadata().LastSequenceNumber() + 1, SchemaID: new(r.schema.ID),
	}
	if parent != nil {
		s.ParentSnapshotID = &parent.SnapshotID
	}
	manifests, removed, err := r.writeManifests(s, next, added)
	if err != nil {
		return err
	}
	var list bytes.Buffer
	err = iceberg.WriteManifestList(formatVersion, &list, s.SnapshotID, s.ParentSnapshotID, &s.SequenceNumber, 0, manifests)
	if err != nil {
		return err
	}
	s.ManifestList = r.newName("metadata", ".list.avro")
	if err := r.table.Files.WriteFile(s.ManifestList, list.Bytes()); err != nil {
		return err
	}
	stateName := r.newName("metadata", ".state")
	content, err := json.Marshal(next)
	if err == nil {
		err = r.table.Files.WriteFile(stateName, content)
	}
	if err != nil {
		return err
	}
	s.Summary = summarize(next, added, removed, sameRows && parent != nil)
	s.TimestampMs = max(time.Now().UnixMilli(), r.table.Metadata().LastUpdatedMillis())
	s.Summary.Properties[stateKey] = path.Base(stateName)
	s.Summary.Properties[ownerKey] = r.owner
	s.Summary.Properties[versionKey] = strconv.FormatUint(r.head.Version, 10)

	var updates []table.Update
	if r.schema.ID != r.table.Schema().ID {
		updates = append(updates, table.NewAddSchemaUpdate(r.schema), table.NewSetCurrentSchemaUpdate(-1))
	}
	updates = append(updates, table.NewAddSnapshotUpdate(s), table.NewSetSnapshotRefUpdate(table.MainBranch, s.SnapshotID, table.BranchRef,
		-1, -1, -1))
	offered := r.uncommitted
	r.uncommitted = nil // Before the commit, which may panic. If they are in no snapshot after all, a sweep finds them.
	if err = r.target.Commit(ctx, r.table, updates...); rejected(err) {
		r.uncommitted = offered
	}
	if err != nil {
		return err
	}
	r.state, r.snapshot = next, s
	return r.reopen(ctx)
}

// writeManifests returns the manifests of a snapshot, and the files that it removes. It keeps the parent's where it can.
func (r *round) writeManifests(
	s *table.Snapshot, next *state, added []iceberg.DataFile,
) (manifests []iceberg.ManifestFile, removed []iceberg.DataFile, err error) {
	var old []iceberg.ManifestFile
	if parent := r.table.CurrentSnapshot(); parent != nil {
		if old, err = parent.Manifests(r.table.Files); err != nil {
			return nil, nil, err
		}
	}
	wanted := filesOf(next)
	removes := r.state == nil || len(filesOf(r.state))+len(added) != len(wanted)
	var entries []iceberg.ManifestEntry
	live := len(added)
	for _, f := range added {
		entries = append(entries, iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &s.SnapshotID, nil, nil, f))
	}
	for _, m := range old {
		count := int(m.AddedDataFiles() + m.ExistingDataFiles())
		fold := count == 0 || len(old) >= maxManifests && count < fullManifest
		var carried []iceberg.ManifestEntry
		if count > 0 && (fold || removes) {
			for e, err := range m.Entries(r.table.Files, true) {
				if err != nil {
					return nil, nil, err
				}
				status, by := iceberg.EntryStatusEXISTING, e.SnapshotID()
				if _, kept := wanted[path.Base(e.DataFile().FilePath())]; !kept {
					status, by = iceberg.EntryStatusDELETED, s.SnapshotID
					removed = append(removed, e.DataFile())
					fold = true
					count--
				}
				carried = append(carried, iceberg.NewManifestEntry(status, &by, new(e.SequenceNum()), e.FileSequenceNum(), e.DataFile()))
			}
		}
		live += count
		if fold {
			entries = append(entries, carried...)
		} else {
			manifests = append(manifests, m)
		}
	}
	if live != len(wanted) {
		return nil, nil, fmt.Errorf("the snapshot would have %d data files where %d are needed", live, len(wanted))
	}
	if len(entries) == 0 {
		return manifests, removed, nil
	}
	var content bytes.Buffer
	name := r.newName("metadata", ".avro")
	m, err := iceberg.WriteManifest(name, &content, formatVersion, r.table.Spec(), r.schema, s.SnapshotID, entries)
	if err != nil {
		return nil, nil, err
	}
	return append([]iceberg.ManifestFile{m}, manifests...), removed, r.table.Files.WriteFile(m.FilePath(), content.Bytes())
}

func filesOf(s *state) map[string]file {
	files := map[string]file{}
	for _, g := range s.Groups {
		for _, f := range g.Files {
			files[f.Name] = f
		}
	}
	return files
}

func fileOf(f iceberg.DataFile) file {
	return file{path.Base(f.FilePath()), uint64(f.Count()), uint64(f.FileSizeBytes())}
}

func (s *state) totals() (files, rows, bytes uint64) {
	for _, f := range filesOf(s) {
		files, rows, bytes = files+1, rows+f.Rows, bytes+f.Bytes
	}
	return files, rows, bytes
}

func summarize(next *state, added, removed []iceberg.DataFile, sameRows bool) *table.Summary {
	s := &table.Summary{Operation: table.OpOverwrite, Properties: iceberg.Properties{
		"total-delete-files": "0", "total-position-deletes": "0", "total-equality-deletes": "0",
	}}
	switch {
	case sameRows:
		s.Operation = table.OpReplace
	case len(removed) == 0:
		s.Operation = table.OpAppend
	case len(added) == 0:
		s.Operation = table.OpDelete
	}
	figures := map[string]uint64{}
	figures["total-data-files"], figures["total-records"], figures["total-files-size"] = next.totals()
	for _, f := range added {
		figures["added-data-files"]++
		figures["added-records"] += uint64(f.Count())
		figures["added-files-size"] += uint64(f.FileSizeBytes())
	}
	for _, f := range removed {
		figures["deleted-data-files"]++
		figures["deleted-records"] += uint64(f.Count())
		figures["removed-files-size"] += uint64(f.FileSizeBytes())
	}
	for name, n := range figures {
		s.Properties[name] = strconv.FormatUint(n, 10)
	}
	return s
}
