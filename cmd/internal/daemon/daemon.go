// Package daemon is the command lines of metad and computed, which `tidehouse` can also run.
package daemon

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tidehouse/tidehouse/cmd/internal/cmdline"
)

const (
	metricsUsage = "`address` for Prometheus metrics and, with the cluster secret, Go's profiles; by default none"
	s3Usage      = "`URL` of the cluster's storage: s3://bucket/prefix or http(s)://host:port/bucket/prefix"
)

// newCommand returns a daemon's command. Before it calls run, it completes the flags from the environment and checks
// that the required ones have a value.
func newCommand(name, summary string, run func(context.Context) error, required ...string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   name,
		Short: summary,
		Long:  summary + ".\n\nEach flag can also be set in the environment, --s3 as " + cmdline.EnvName("s3") + ".",
	}
	cmdline.Service(cmd, func(ctx context.Context) error {
		if err := cmdline.SetFromEnv(cmd.Flags(), ""); err != nil {
			return err
		}
		for _, name := range required {
			if cmd.Flag(name).Value.String() == "" {
				return cmdline.Usagef("--%s or %s is required", name, cmdline.EnvName(name))
			}
		}
		return run(ctx)
	})
	cmdline.AddVersionFlag(cmd)
	return cmd
}
