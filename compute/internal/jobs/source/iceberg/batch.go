package iceberg

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	icebergapi "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/tidehouse/tidehouse/compute/internal/read/lakes"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/storage/lake"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// A batch takes no further snapshot once it has this much.
const batchBytes, batchFiles = 256 << 20, 1000

// Batch is the rows that take a table's views to another snapshot.
type Batch struct {
	// Reading holds just those rows, or is nil if there are none.
	Reading *clusterv1.LakeReading
	// From is the columns of Reading, and To what each is called now.
	From, To []string

	snapshot int64
	// rows is how many the manifests list; negative if they are all the table's.
	rows int64
}

// halt is a reason to stop following, which no second try would cure.
type halt string

func (h halt) Error() string { return string(h) }

func halted(format string, args ...any) error { return halt(fmt.Sprintf(format, args...)) }

const seekHint = "Bring the tables that it feeds up to date, and go on with SYSTEM SEEK CONSUME and SYSTEM START CONSUME"

// since returns the snapshots that lead from one to the current one, the oldest first.
func since(m table.Metadata, from int64) (chain []*table.Snapshot, err error) {
	for s := range lakes.Ancestry(m) {
		if s.SnapshotID == from {
			return nil, nil
		}
		chain = append(chain, s)
		if s.ParentSnapshotID != nil && *s.ParentSnapshotID == from {
			slices.Reverse(chain)
			return chain, nil
		}
	}
	return nil, halted("The current snapshot does not follow from snapshot %d: "+
		"the table was rolled back or replaced, or the snapshots between have expired. %s", from, seekHint)
}

// nextBatch returns the batch after a snapshot, or the first one. It is nil if there is nothing new.
func nextBatch(t *lake.Table, from *int64) (*Batch, error) {
	if from == nil && t.CurrentSnapshot() == nil {
		return nil, nil
	} else if from == nil {
		b := &Batch{snapshot: t.CurrentSnapshot().SnapshotID, rows: -1}
		return b, b.read(t)
	}
	chain, err := since(t.Metadata(), *from)
	if len(chain) == 0 {
		return nil, err
	}
	b, bytes := &Batch{snapshot: *from}, int64(0)
	var paths []string
	for _, s := range chain {
		// Files are read as of the batch's last snapshot, which must still have them all.
		if len(paths) > 0 && operation(s) != table.OpAppend || bytes >= batchBytes || len(paths) >= batchFiles {
			break
		}
		files, err := added(t, s)
		if err != nil && b.snapshot == *from {
			return nil, err
		} else if err != nil {
			break // The next batch begins with it.
		}
		for _, f := range files {
			path, err := lakes.PathOf(t, f.FilePath())
			if err != nil {
				return nil, err
			}
			paths, bytes, b.rows = append(paths, sqltext.Quote(path)), bytes+f.FileSizeBytes(), b.rows+f.Count()
		}
		b.snapshot = s.SnapshotID
	}
	if len(paths) == 0 {
		return b, nil
	}
	if err := b.read(t); err != nil {
		return nil, err
	}
	b.Reading.Condition, b.Reading.Bytes = "_path IN ("+strings.Join(paths, ", ")+")", uint64(bytes)
	return b, nil
}

func operation(s *table.Snapshot) table.Operation {
	if s.Summary == nil {
		return table.OpOverwrite
	}
	return s.Summary.Operation
}

// added returns the data files whose rows a snapshot added, unless it may also have taken rows away.
func added(t *lake.Table, s *table.Snapshot) (files []icebergapi.DataFile, err error) {
	if operation(s) == table.OpReplace { // It rewrites files, and keeps their rows.
		return nil, nil
	}
	removes := halted("Snapshot %d (%s) deletes or changes rows, and only appends can be followed. %s", s.SnapshotID, operation(s),
		seekHint)
	manifests, err := s.Manifests(t.Files)
	if err != nil {
		return nil, err
	}
	if operation(s) != table.OpAppend {
		if kept, err := keepsManifests(t, s, manifests); err != nil {
			return nil, err
		} else if !kept {
			return nil, removes
		}
	}
	var rows int64
	for _, manifest := range manifests {
		if manifest.SnapshotID() != s.SnapshotID {
			continue
		}
		for entry, err := range manifest.Entries(t.Files, false) {
			switch {
			case err != nil:
				return nil, err
			case entry.SnapshotID() != s.SnapshotID || entry.Status() == icebergapi.EntryStatusEXISTING:
			case entry.Status() == icebergapi.EntryStatusDELETED || entry.DataFile().ContentType() != icebergapi.EntryContentData:
				return nil, removes
			default:
				files, rows = append(files, entry.DataFile()), rows+entry.DataFile().Count()
			}
		}
	}
	if said := lakes.Summary(s, "added-records"); said != "" && said != strconv.FormatInt(rows, 10) {
		return nil, halted("Snapshot %d is said to add %s rows, but its manifests list %d. %s", s.SnapshotID, said, rows, seekHint)
	}
	return files, nil
}

// keepsManifests reports whether a snapshot is known to have all its parent's that list live files.
func keepsManifests(t *lake.Table, s *table.Snapshot, manifests []icebergapi.ManifestFile) (bool, error) {
	parent := t.SnapshotByID(*s.ParentSnapshotID)
	if parent == nil {
		return false, nil
	}
	kept := map[string]bool{}
	for _, m := range manifests {
		kept[m.FilePath()] = true
	}
	before, err := parent.Manifests(t.Files)
	return !slices.ContainsFunc(before, func(m icebergapi.ManifestFile) bool {
		return !kept[m.FilePath()] && (m.HasAddedFiles() || m.HasExistingFiles())
	}), err
}

// read sets the batch to read all of its snapshot, and matches the columns of that time with today's.
func (b *Batch) read(t *lake.Table) error {
	var travel resolve.Travel
	if b.snapshot != t.CurrentSnapshot().SnapshotID {
		travel.SnapshotID = strconv.FormatInt(b.snapshot, 10)
	}
	columns, err := lakes.SchemaAt(t.Metadata(), travel)
	if err != nil {
		return err
	}
	for _, now := range t.Schema().Fields() {
		then, existed := columns.FindFieldByID(now.ID)
		if _, nested := now.Type.(icebergapi.NestedType); existed && nested && !now.Type.Equals(then.Type) {
			return halted("The fields inside column %s have changed since snapshot %d. %s", now.Name, b.snapshot, seekHint)
		} else if existed {
			b.From, b.To = append(b.From, then.Name), append(b.To, now.Name)
		}
	}
	if b.Reading, err = lakes.ReadingOf(t, travel, false); err == nil {
		// The files are read once, so they should not evict anything from the cache.
		b.Reading.Ending += ", read_from_filesystem_cache_if_exists_otherwise_bypass_cache = 1"
	}
	return err
}
