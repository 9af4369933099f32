package publish

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/apache/iceberg-go"

	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/lake"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// What Tidehouse adds to a snapshot's summary, and to the properties of a table that it creates.
const (
	stateKey        = "tidehouse.state"
	ownerKey        = "tidehouse.source"
	versionKey      = "tidehouse.version"
	createdProperty = "tidehouse.published"
)

const stateFormat = 1

// state says which parts a snapshot's files stand for. The snapshot names it, so the two are committed as one.
type state struct {
	Format int   `json:"format"`
	Shape  shape `json:"shape"`
	// Fields has the Iceberg field of each column.
	Fields map[string]int `json:"fields"`
	Groups []group        `json:"groups"`
}

// group is some parts of a partition. Invariant: its files hold exactly the published rows of its parts.
// In a merging table, all parts of a cell are in one group.
type group struct {
	Partition string `json:"partition"`
	Parts     []part `json:"parts"`
	Files     []file `json:"files"`
}

type part struct {
	Key   string `json:"key"`
	Cell  string `json:"cell"`
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
}

type file struct {
	// Name is below data/.
	Name  string `json:"name"`
	Rows  uint64 `json:"rows"`
	Bytes uint64 `json:"bytes"`
}

// keyOf names a part by its bytes and its place. A part's id would not do: a restore gives ids out again.
func keyOf(p *storev1.Part) string {
	return fmt.Sprint(model.Origin(p.Location), "/", p.MinSequence)
}

func fieldsOf(sc *iceberg.Schema) map[string]int {
	ids := map[string]int{}
	for _, f := range sc.Fields() {
		ids[f.Name] = f.ID
	}
	return ids
}

// leadsTo reports whether the state's files are right under the shape and fields of the next.
func (s *state) leadsTo(next *state) bool {
	for name, id := range s.Fields {
		if next.Fields[name] != id {
			return false
		}
	}
	return s.Shape.leadsTo(next.Shape)
}

// readState returns nil if the table is empty, or if another tool has cleaned the state's file away.
func readState(t *lake.Table) (*state, error) {
	if t.CurrentSnapshot() == nil {
		return nil, nil
	}
	content, err := t.Files.ReadFile(root(t) + "/metadata/" + summary(t.CurrentSnapshot(), stateKey))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	s := &state{}
	if err == nil {
		err = json.Unmarshal(content, s)
	}
	if err == nil && s.Format != stateFormat {
		err = errors.New("the table was published by a newer release")
	}
	s.Shape = s.Shape.digested()
	return s, err
}
