package cli

import (
	"os"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tidehouse/tidehouse/cmd/internal/cmdline"
	"github.com/tidehouse/tidehouse/internal/load"
)

func (a App) loadCommand() *cobra.Command {
	l := &load.Loader{In: a.In, Out: a.Out, Err: a.Err}
	cmd := &cobra.Command{
		Use:     "load --table T [FILE...]",
		Short:   "Load CSV, TSV, JSON or Parquet into a new or existing table",
		Example: examples("load weather.csv --table weather"),
	}
	cmd.Flags().StringVar(&l.Table, "table", "", "the `name` of the table, which is created if there is none")
	l.Options.Flags(cmd.Flags())
	conn := addConnectionFlags(cmd, &l.Client)
	// An interrupted load has to drop its staging table.
	cmd.RunE = cmdline.UntilSignal(func(cmd *cobra.Command, files []string) error {
		if keyboard, ok := a.In.(*os.File); len(files) == 0 && (!ok || !term.IsTerminal(int(keyboard.Fd()))) {
			files = []string{"-"}
		}
		switch first := slices.Index(files, "-"); {
		case l.Table == "":
			return cmdline.Usagef("missing --table; usage: %s", cmd.UseLine())
		case len(files) == 0:
			return cmdline.Usagef("name a file, or pipe one in; usage: %s", cmd.UseLine())
		case first >= 0 && slices.Contains(files[first+1:], "-"):
			return cmdline.Usagef("standard input can be read only once")
		}
		if err := a.logIn(cmd.Context(), conn); err != nil {
			return err
		}
		return conn.explain(l.Run(cmd.Context(), files...))
	})
	return cmd
}
