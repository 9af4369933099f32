package cli

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/tidehouse/tidehouse/cmd/internal/cmdline"
	"github.com/tidehouse/tidehouse/internal/net/certs"
)

const tlsOn = "--tls or --tls-ca"

// clientTLS holds the TLS flags of a command that connects to a cluster.
type clientTLS struct {
	on    bool
	files certs.Files
}

// addTLSFlags defines the flags, and has cmd complete them from the variables that metad and computed read,
// such as TIDEHOUSE_TLS_CA.
func addTLSFlags(cmd *cobra.Command) *clientTLS {
	c := &clientTLS{}
	cmd.Flags().BoolVar(&c.on, "tls", false, "connect with TLS, which the other --tls flags imply")
	cmdline.ClientTLSFlags(cmd.Flags(), &c.files)
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error { return cmdline.SetFromEnv(cmd.Flags(), "tls") }
	return c
}

// load returns nil for plain text.
func (c *clientTLS) load() (*certs.Source, error) {
	if !c.on && c.files == (certs.Files{}) {
		return nil, nil
	}
	return certs.Load(c.files, slog.Default())
}
