// Command tidehouse runs a local Tidehouse cluster, and talks to any.
package main

import (
	"os"

	"github.com/tidehouse/tidehouse/cmd/internal/cli"
	"github.com/tidehouse/tidehouse/cmd/internal/daemon"
	"github.com/tidehouse/tidehouse/cmd/internal/local/supervise"
)

func main() {
	supervise.FollowParent()
	app := cli.App{
		In:  os.Stdin,
		Out: os.Stdout,
		Err: os.Stderr,
		Children: map[string]cli.Service{
			"etcd":         cli.Etcd,
			"s3":           cli.S3,
			"kafka-broker": cli.KafkaBroker,
			"metad":        daemon.Metad,
			"computed":     daemon.Computed,
		},
	}
	os.Exit(app.Run(os.Args[1:]))
}
