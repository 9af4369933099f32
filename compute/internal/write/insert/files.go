package insert

import (
	"context"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
)

// Share is one node's part of an insert from files: those whose paths sort from From up to, but not including, To.
// An empty bound is none. Shares are ranges and not lists, so that together they cover even a file that appears after the listing.
type Share struct{ From, To string }

// of returns an insert narrowed to the share's files.
func (s Share) of(in Input, files *resolve.FileInsert) Input {
	// Each engine would take the columns from whichever file it happens to remember.
	statement := in.WithSQL(files.Between(s.From, s.To)).WithParam("schema_inference_use_cache_for_s3", "0")
	return Input{Scope: in.With(statement), Table: in.Table, Rows: in.Rows}
}

// file is an object that s3() names.
type file struct {
	Path  string `ch:"_path"`
	Bytes uint64 `ch:"bytes"`
}

// listFiles returns an insert's files in order. It returns none if the insert reads a table too, or calls a function that may not
// work row by row. It also returns none after an error, which the insert itself will then meet.
func (p *Pipeline) listFiles(ctx context.Context, s scope.Scope, files *resolve.FileInsert) []file {
	q, err := s.Analyze(ctx, s.Statement)
	if err != nil || len(q.Sources)+len(q.System) > 0 || !p.workRowByRow(ctx, files.Functions) {
		return nil
	}
	formats, err := engine.Select[string](ctx, p.cfg.Engine, "SELECT name FROM system.formats")
	if err != nil {
		return nil
	}
	list, err := exec.Select[file](ctx, p.cfg.Runner, s.Head, s.WithSQL(files.Listing(formats)))
	if err != nil {
		return nil
	}
	return list
}

// workRowByRow reports whether functions are all the engine's own, deterministic, and no aggregates.
func (p *Pipeline) workRowByRow(ctx context.Context, functions []string) bool {
	if len(functions) == 0 {
		return true
	}
	type function struct {
		Name    string `ch:"name"`
		AnyCase bool   `ch:"any_case"`
	}
	known, err := engine.Select[function](ctx, p.cfg.Engine, "SELECT name, toBool(case_insensitive) AS any_case FROM system.functions "+
		"WHERE origin = 'System' AND NOT is_aggregate AND (deterministic OR name = 'arrayJoin')")
	return err == nil && !slices.ContainsFunc(functions, func(name string) bool {
		return !slices.ContainsFunc(known, func(f function) bool { return f.Name == name || f.AnyCase && strings.EqualFold(f.Name, name) })
	})
}

// cutFiles cuts a list into shares of about one size, at most one for each node. It returns a single share if the files have fewer
// than leastBytes, or are not in the order of their paths.
func cutFiles(list []file, nodes int, leastBytes uint64) []Share {
	var total, before uint64
	for _, f := range list {
		total += f.Bytes
	}
	shares := []Share{{}}
	if total < leastBytes {
		return shares
	}
	for i, f := range list {
		// A file belongs to the share that its middle is in.
		due := (before+f.Bytes/2)*uint64(nodes) >= total*uint64(len(shares))
		before += f.Bytes
		if !due || len(shares) == nodes || i == 0 || f.Path <= list[i-1].Path {
			continue
		}
		last := &shares[len(shares)-1]
		if f.Path < last.From {
			return []Share{{}}
		}
		last.To = f.Path
		shares = append(shares, Share{From: f.Path})
	}
	return shares
}
