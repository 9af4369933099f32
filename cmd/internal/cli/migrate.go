package cli

import (
	"context"
	"math"
	"os"

	"github.com/spf13/cobra"

	"github.com/tidehouse/tidehouse/cmd/internal/cmdline"
	"github.com/tidehouse/tidehouse/cmd/internal/migrate"
	"github.com/tidehouse/tidehouse/internal/clickhouse/enginelib"
)

func (a App) importCommand() *cobra.Command {
	var im migrate.Import
	cmd := &cobra.Command{
		Use:     "import --table T SHARD_FOLDER...",
		Short:   "Bring in a ClickHouse table's parts, from a folder for each shard",
		Example: examples("import --table shop.orders --schema orders.sql shard1/ shard2/"),
		Args:    cmdline.Operands(1, math.MaxInt),
	}
	f := cmd.Flags()
	f.Func("schema", "a `file` with the source's CREATE or ATTACH statement; needed if the table does not exist yet", func(path string) error {
		text, err := os.ReadFile(path)
		im.Schema = string(text)
		return err
	})
	f.StringVar(&im.WorkDir, "work-dir", "", "a `folder` with room for the largest part; by default TMPDIR")
	f.BoolVar(&im.Append, "append", false, "import into a table that has rows")
	f.BoolVar(&im.IgnoreMutations, "ignore-mutations", false, "take parts that an unfinished or killed mutation has not reached")
	return a.migration(cmd, &im.Job, func(ctx context.Context, folders []string) error {
		im.Shards = folders
		return im.Run(ctx)
	})
}

func (a App) exportCommand() *cobra.Command {
	var ex migrate.Export
	cmd := &cobra.Command{
		Use:     "export --table T FOLDER",
		Short:   "Write a table as parts that a ClickHouse server attaches",
		Example: examples("export --table shop.orders out/"),
		Args:    cmdline.Operands(1, 1),
	}
	cmd.Flags().StringVar(&ex.AsOf, "as-of", "", "a `version`, time or snapshot; by default the present")
	return a.migration(cmd, &ex.Job, func(ctx context.Context, folders []string) error {
		ex.Dir = folders[0]
		return ex.Run(ctx)
	})
}

// migration gives cmd the flags that import and export share, and has it complete job from them before it calls run.
func (a App) migration(cmd *cobra.Command, job *migrate.Job, run func(ctx context.Context, folders []string) error) *cobra.Command {
	job.Out = a.Out
	cmd.Flags().StringVar(&job.Table, "table", "", "the `name` of the cluster's table")
	cmd.Flags().StringVar(&job.Library, "engine", "", "the `path` of a libchdb.so to use instead of fetching one; also TIDEHOUSE_ENGINE")
	conn := addConnectionFlags(cmd, &job.Cluster)
	// An interrupted job has to remove its engine's folder.
	cmd.RunE = cmdline.UntilSignal(func(cmd *cobra.Command, folders []string) (err error) {
		ctx := cmd.Context()
		if job.Table == "" {
			return cmdline.Usagef("missing --table; usage: %s", cmd.UseLine())
		}
		if err := a.logIn(ctx, conn); err != nil {
			return err
		}
		if job.Library, err = enginelib.Find(ctx, job.Library, a.Err); err != nil {
			return err
		}
		return conn.explain(run(ctx, folders))
	})
	return cmd
}
