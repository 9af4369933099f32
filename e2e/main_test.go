package e2e

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

var lab *testcluster.Lab

func TestMain(m *testing.M) {
	var err error
	if lab, err = testcluster.NewLab(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	if os.Getenv("TIDEHOUSE_LONG") != "1" { // Those measure disks, and fill them.
		lab.UseMemory()
	}
	code := m.Run()
	if err := lab.Close(); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(code)
}

// dependOnSources lists the product's folders. go test notes what a test opens, and would otherwise reuse a
// cached result after a change to code that only the built binary holds.
var dependOnSources = sync.OnceFunc(func() {
	_ = filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != ".." && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	})
	_, _ = os.Stat(os.Getenv(testcluster.BinaryEnv))
})
