package exec

import (
	"context"
	"fmt"
	"slices"
	"strings"

	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// functionsMark begins the definition of a view or a dictionary that calls SQL functions.
const functionsMark = "/* functions"

// markFunctions returns a comment with the version of each SQL function that a definition calls. The engine copies
// their bodies into it, so its snapshot needs another name once one of them changes.
func (pl planner) markFunctions(sql string) string {
	if pl.functions == nil {
		return ""
	}
	mark := ""
	for _, name := range pl.functions.Called(sql) {
		mark += fmt.Sprint(" ", pl.functions.FunctionVersion(name))
	}
	if mark == "" {
		return ""
	}
	return functionsMark + mark + " */ "
}

// catchUpFunctions gives the engine bodies no older than those that another node has named these snapshots by.
func (r *Runner) catchUpFunctions(ctx context.Context, snapshots []*clusterv1.Snapshot) error {
	marked := func(d *clusterv1.Derived) bool { return strings.HasPrefix(d.Definition, functionsMark) }
	if !slices.ContainsFunc(snapshots, func(s *clusterv1.Snapshot) bool { return slices.ContainsFunc(s.Derived, marked) }) {
		return nil
	}
	if _, err := r.cfg.Meta.Current(ctx); err != nil {
		return err
	}
	return r.cfg.Functions.Sync(ctx, r.cfg.Meta.Known().Records)
}
