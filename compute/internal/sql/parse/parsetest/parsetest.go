// Package parsetest gives unit tests the engine's parser, without a cluster.
package parsetest

import (
	"context"
	"net/url"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/enginelib"
)

// Parser starts an engine when it first needs one. A package whose tests may get that far calls Main from TestMain.
var Parser = parse.NewParser(Grammar{})

// Grammar is that of the one engine that a test binary shares.
type Grammar struct{}

// Highlight implements parse.Grammar.
func (Grammar) Highlight(ctx context.Context, sql string, params url.Values) ([]engine.Highlighted, error) {
	e, err := Engine()
	if err != nil {
		return nil, err
	}
	return e.Highlight(ctx, sql, params)
}

// ExplainAST implements parse.Grammar.
func (Grammar) ExplainAST(ctx context.Context, sql string, params url.Values) ([]string, error) {
	e, err := Engine()
	if err != nil {
		return nil, err
	}
	return e.ExplainAST(ctx, sql, params)
}

// Format implements parse.Grammar.
func (Grammar) Format(ctx context.Context, sql string) (string, error) {
	e, err := Engine()
	if err != nil {
		return "", err
	}
	return e.Format(ctx, sql)
}

// Main runs a package's tests, and then stops the engine if they have started it.
func Main(m *testing.M) {
	m.Run()
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
}

var cleanups []func()

// Engine returns the one that a test binary shares.
var Engine = sync.OnceValues(func() (*engine.Engine, error) {
	ctx := context.Background()
	library, err := enginelib.Find(ctx, "", os.Stderr)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "parsetest")
	if err != nil {
		return nil, err
	}
	cleanups = append(cleanups, func() { _ = os.RemoveAll(dir) }) // Failing that, it is left among the temporary files.
	e, err := engine.Start(ctx, engine.Config{Library: library, Dir: dir, Host: "127.0.0.1", Key: []byte("key")})
	if err != nil {
		return nil, err
	}
	cleanups = append(cleanups, e.Stop)
	return e, nil
})
