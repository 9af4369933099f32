package lake

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go/table"
)

// keptVersions is how many metadata files stay beside a folder's newest. It is also the default length of a table's metadata log.
const keptVersions = 100

// Folder commits to a table that has no catalog. Its states are metadata/v1.metadata.json and so on, and each is
// written only if its name is free.
type Folder struct {
	Files    *Files
	Location string
}

func (d Folder) file(version uint64) string {
	return fmt.Sprintf("%s/metadata/v%d.metadata.json", d.Location, version)
}

// version returns 0 for a file of another form.
func (d Folder) version(name string) uint64 {
	n, _ := strconv.ParseUint(strings.TrimSuffix(strings.TrimPrefix(name, d.Location+"/metadata/v"), ".metadata.json"), 10, 64)
	if name != d.file(n) {
		return 0
	}
	return n
}

// Open returns the table's current state, and refuses a table that cannot be committed to in this way.
func (d Folder) Open() (*Table, error) {
	name, err := d.Files.Newest(d.Location)
	if err != nil {
		return nil, err
	}
	if d.version(name) == 0 {
		return nil, fmt.Errorf("the table at %s belongs to a catalog, and can be written only through that", d.Location)
	}
	t, err := d.Files.OpenFile(d.Location, name, nil)
	if err == nil && strings.TrimRight(t.Location(), "/") != d.Location {
		return nil, fmt.Errorf("the table at %s is a copy of the one at %s, and cannot be written", d.Location, t.Location())
	}
	return t, err
}

// Create stores a table's first state, unless another writer has.
func (d Folder) Create(m table.Metadata) error {
	// Every later promise rests on the server's refusing a second write, so that is tried on a file that can take it.
	if err := d.Files.raiseHint(d.Location, 1); err != nil {
		return err
	}
	if err := d.Files.swap(d.Location+"/metadata/version-hint.text", "", []byte("1")); err == nil {
		return errors.New("the S3 server ignores If-None-Match on PUT, so it can be published to only through a catalog")
	} else if !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := d.store(1, m); !errors.Is(err, table.ErrCommitFailed) {
		return err
	}
	return nil
}

// Commit changes a table that is still in the state t. After any error, even table.ErrCommitFailed, the change may
// have been made: a PUT whose reply was lost is sent again, and then finds its own file.
func (d Folder) Commit(t *Table, updates []table.Update) error {
	m, err := table.UpdateTableMetadata(t.Metadata(), updates, t.MetadataLocation())
	if err != nil {
		return err
	}
	return d.store(d.version(t.MetadataLocation())+1, m)
}

func (d Folder) store(version uint64, m table.Metadata) error {
	content, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if err := d.Files.swap(d.file(version), "", content); errors.Is(err, fs.ErrExist) {
		return table.ErrCommitFailed
	} else if err != nil {
		return err
	}
	newest, err := d.Files.Newest(d.Location)
	if err == nil && d.version(newest) > version+keptVersions { // The name may have been free only because it was trimmed.
		return table.ErrCommitFailed
	}
	return err
}

// Announce points version-hint.text, by which some readers find the table, at the state t or a later one.
func (d Folder) Announce(t *Table) error {
	return d.Files.raiseHint(d.Location, d.version(t.MetadataLocation()))
}

// Trim deletes the metadata files that are far behind the state t, and not in its log.
func (d Folder) Trim(t *Table) error {
	logged := map[string]bool{}
	for entry := range t.Metadata().PreviousFiles() {
		logged[entry.MetadataFile] = true
	}
	return d.Files.WalkDir(d.Location+"/metadata", func(name string, _ fs.DirEntry, _ error) error {
		if v := d.version(name); v > 0 && v+keptVersions < d.version(t.MetadataLocation()) && !logged[name] {
			return d.Files.Remove(name)
		}
		return nil
	})
}
