package scratch

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/tidehouse/tidehouse/internal/model"
)

// An empty answer from the engine would mean "no parts" or "nothing pending", and a write would be acknowledged on its word.
// These checks hold such answers against the table's folder.

// checkNoneLeft makes sure that every part with rows in the table's folder is among those uploaded.
func (s *scratch) checkNoneLeft(uploaded []localPart) error {
	if !model.KindOf(s.def).Stores() {
		return nil
	}
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return err
	}
	known := make(map[string]bool, len(uploaded))
	for _, p := range uploaded {
		known[p.name] = true
	}
	for _, entry := range entries {
		name := entry.Name()
		if !entry.IsDir() || known[name] || strings.HasPrefix(name, "tmp_") || strings.HasPrefix(name, "delete_tmp_") {
			continue
		}
		// A folder without this file is no part, or an empty one that is just being removed.
		if rows, err := os.ReadFile(filepath.Join(s.dir, name, "count.txt")); err == nil && string(rows) != "0" {
			return fmt.Errorf("the engine wrote part %s, and did not list it", name)
		}
	}
	return nil
}

// checkMutations makes sure that the table's folder records as many mutations as the engine has reported done.
func (s *scratch) checkMutations(done uint64) error {
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return err
	}
	var recorded uint64
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "mutation_") && !entry.IsDir() {
			recorded++
		}
	}
	if recorded != done {
		return fmt.Errorf("the engine began %d mutations, and reported %d", recorded, done)
	}
	return nil
}
