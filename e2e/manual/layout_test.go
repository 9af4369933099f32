package manual

import (
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
)

// Each package must be in backquotes, by its own name or at the end of a path: `exec` or `read/exec`.
func TestArchitectureNamesEveryPackage(t *testing.T) {
	prose := readPage(t, root+"/docs/architecture.md").prose
	for _, parent := range []string{"cmd/internal", "internal", "compute/internal", "metasvc/internal"} {
		check(t, filepath.WalkDir(filepath.Join(root, parent), func(dir string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.IsDir() {
				return err
			}
			name := entry.Name()
			if name == "testdata" {
				return fs.SkipDir
			}
			sources, err := filepath.Glob(filepath.Join(dir, "*.go"))
			if len(sources) > 0 && !strings.Contains(prose, "`"+name+"`") && !strings.Contains(prose, "/"+name+"`") {
				t.Errorf("docs/architecture.md does not say what %s is for", strings.TrimPrefix(dir, root+"/"))
			}
			return err
		}))
	}
}
