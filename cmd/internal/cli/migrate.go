package cli

import (
	"context"
	"errors"
	"math"
	"os"

	"github.com/tidehouse/tidehouse/cmd/internal/cli/shell"
	"github.com/tidehouse/tidehouse/cmd/internal/migrate"
	"github.com/tidehouse/tidehouse/internal/clickhouse/enginelib"
)

func (a App) importParts(ctx context.Context, args []string) error {
	var im migrate.Import
	f := newFlags("import", "--table T SHARD_FOLDER...")
	f.Func("schema", "a `file` with the source's CREATE or ATTACH statement; needed if the table does not exist yet", func(path string) error {
		text, err := os.ReadFile(path)
		im.Schema = string(text)
		return err
	})
	f.StringVar(&im.WorkDir, "work-dir", "", "a `folder` with room for the largest part; by default TMPDIR")
	f.BoolVar(&im.Append, "append", false, "import into a table that has rows")
	f.BoolVar(&im.IgnoreMutations, "ignore-mutations", false, "take parts that an unfinished or killed mutation has not reached")
	return a.migrate(ctx, f, &im.Job, args, math.MaxInt, func(folders []string) error {
		im.Shards = folders
		return im.Run(ctx)
	})
}

func (a App) exportParts(ctx context.Context, args []string) error {
	var ex migrate.Export
	f := newFlags("export", "--table T FOLDER")
	f.StringVar(&ex.AsOf, "as-of", "", "a `version`, time or snapshot; by default the present")
	return a.migrate(ctx, f, &ex.Job, args, 1, func(folders []string) error {
		ex.Dir = folders[0]
		return ex.Run(ctx)
	})
}

// migrate completes a job from the flags that both commands have, and runs it.
func (a App) migrate(ctx context.Context, f flags, job *migrate.Job, args []string, most int, run func(folders []string) error) error {
	f.StringVar(&job.Table, "table", "", "the `name` of the cluster's table")
	f.StringVar(&job.Library, "engine", "", "the `path` of a libchdb.so to use instead of fetching one; also TIDEHOUSE_ENGINE")
	conn := f.connection(&job.Cluster)
	folders, err := f.parse(args, 1, most)
	if err != nil {
		return err
	}
	if job.Table == "" {
		return usageError{errors.New("missing --table; usage: " + f.synopsis())}
	}
	if err := conn.apply(); err != nil {
		return err
	}
	login := &shell.Shell{In: a.In, Out: a.Out, Err: a.Err, Client: job.Cluster}
	if err := login.Login(ctx); err != nil {
		return err
	}
	job.Cluster, job.Out = login.Client, a.Out
	if job.Library, err = enginelib.Find(ctx, job.Library, a.Err); err != nil {
		return err
	}
	return conn.explain(run(folders))
}
