// Command tidehouse runs a local Tidehouse cluster, and talks to any.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/tidehouse/tidehouse/cmd/internal/cli"
	"github.com/tidehouse/tidehouse/cmd/internal/daemon"
	"github.com/tidehouse/tidehouse/cmd/internal/local/supervise"
)

func main() {
	supervise.FollowParent()
	app := cli.App{In: os.Stdin, Out: os.Stdout, Err: os.Stderr, Daemons: []*cobra.Command{daemon.Metad(), daemon.Computed()}}
	os.Exit(app.Run(os.Args[1:]))
}
