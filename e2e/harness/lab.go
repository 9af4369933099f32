// Package harness is what the end-to-end tests share: clusters, their neighbours such as Kafka and Iceberg, and assertions.
// It adds testing.T to package testcluster. Tests import it with a dot, and their TestMain calls Main.
package harness

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// Checkout is the module's root, seen from a test package in e2e/.
const Checkout = "../.."

// Lab runs the processes of this package's tests.
var Lab *testcluster.Lab

// Main runs a package's tests, and ends all processes that they have started.
//
// go test starts several packages at once, though each alone keeps every processor busy, and some tests count on having no
// other beside them. So the packages of one go command take turns, and the first builds the tidehouse that all of them use.
func Main(m *testing.M) {
	code, err := runTests(context.Background(), m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(code)
}

func runTests(ctx context.Context, m *testing.M) (code int, err error) {
	binary := os.Getenv(testcluster.BinaryEnv)
	if dir, ok := goWorkDir(); ok {
		turn, err := lockDir(dir)
		if err != nil {
			return 1, err
		}
		defer turn.Close()
		if binary == "" {
			binary = filepath.Join(dir, "tidehouse")
			if err := buildIfMissing(ctx, binary); err != nil {
				return 1, err
			}
		}
	}
	if Lab, err = testcluster.NewLabWith(ctx, binary); err != nil {
		return 1, err
	}
	if !longTestsWanted() { // The long tests measure disks, and fill them.
		Lab.UseMemory()
	}
	code = m.Run()
	return code, Lab.Close()
}

// goWorkDir returns the temporary folder of the go command that runs this test, which removes it at its end.
// A test that was compiled with -c has none.
func goWorkDir() (dir string, ok bool) {
	dir = filepath.Dir(filepath.Dir(os.Args[0])) // The test is go-build123/b001/sql.test.
	return dir, strings.HasPrefix(filepath.Base(dir), "go-build")
}

// lockDir waits until no other process has locked the folder. Closing the file unlocks it.
func lockDir(dir string) (*os.File, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s: %w", dir, err), f.Close())
	}
	return f, nil
}

func buildIfMissing(ctx context.Context, binary string) error {
	if _, err := os.Stat(binary); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return testcluster.Build(ctx, binary)
}

func longTestsWanted() bool { return os.Getenv("TIDEHOUSE_LONG") == "1" }

// dependOnSources lists the product's folders. go test notes what a test opens, and would otherwise reuse a
// cached result after a change to code that only the built binary holds. It notes nothing before the first test has begun.
var dependOnSources = sync.OnceFunc(func() {
	_ = filepath.WalkDir(Checkout, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != Checkout && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	})
	_, _ = os.Stat(os.Getenv(testcluster.BinaryEnv))
})
