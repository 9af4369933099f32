// Package testcluster runs Tidehouse and what it needs as real processes on loopback, for tests and benchmarks.
//
// Everything starts from a Lab:
//
//	lab, err := testcluster.NewLab(ctx)
//	defer lab.Close()
//	cluster, err := lab.Up(ctx, testcluster.Options{Nodes: 3})
//	count, err := cluster.Query(ctx, "SELECT count() FROM numbers(10)")
//
// A context bounds the call that it is passed to, never the life of a process.
package testcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/tidehouse/tidehouse/internal/clickhouse/enginelib"
)

// BinaryEnv names the environment variable that holds the path of a tidehouse to use instead of building one.
const BinaryEnv = "TIDEHOUSE_BINARY"

// Lab is a tidehouse binary, the engine's library, and a temporary folder for all that runs on them.
type Lab struct {
	Dir, Binary, Library string

	first     string // the folder that it had before UseMemory
	mu        sync.Mutex
	processes []*Process
}

// NewLab builds cmd/tidehouse from the module of the working directory, unless BinaryEnv is set.
func NewLab(ctx context.Context) (*Lab, error) { return NewLabWith(ctx, os.Getenv(BinaryEnv)) }

// NewLabWith uses this binary, or builds one if it is empty.
func NewLabWith(ctx context.Context, binary string) (_ *Lab, err error) {
	l := &Lab{}
	if l.Library, err = enginelib.Find(ctx, "", os.Stderr); err != nil {
		return nil, err
	}
	if l.Dir, err = os.MkdirTemp("", "tidehouse-lab-"); err != nil {
		return nil, err
	}
	if binary != "" {
		l.Binary, err = filepath.Abs(binary)
	} else {
		l.Binary = filepath.Join(l.Dir, "tidehouse")
		err = Build(ctx, l.Binary)
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// Build compiles cmd/tidehouse from the module of the working directory.
func Build(ctx context.Context, to string) error {
	// Debug information is most of the time that linking takes, and stack traces do not need it.
	cmd := exec.CommandContext(ctx, "go", "build", "-ldflags=-w", "-buildvcs=false", "-o", to, "github.com/tidehouse/tidehouse/cmd/tidehouse")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build tidehouse: %w\n%s", err, out)
	}
	return nil
}

// Close kills whatever still runs and removes the folder. A plain engine is its caller's to stop.
func (l *Lab) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range slices.Backward(l.processes) {
		p.Kill()
	}
	return errors.Join(removeAll(l.Dir), os.RemoveAll(l.first))
}

// Folder makes a new, empty folder whose name begins with name.
func (l *Lab) Folder(name string) (string, error) { return os.MkdirTemp(l.Dir, name+"-") }

// environ is this process's environment without anything that could configure a cluster or lead it to real storage.
func (l *Lab) environ() []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "AWS_") || strings.HasPrefix(entry, "MINIO_") || strings.HasPrefix(entry, "TIDEHOUSE_")
	})
	return append(env, "AWS_EC2_METADATA_DISABLED=true", "AWS_SHARED_CREDENTIALS_FILE="+os.DevNull, enginelib.Env+"="+l.Library)
}
