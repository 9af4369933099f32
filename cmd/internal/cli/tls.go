package cli

import (
	"flag"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/tidehouse/tidehouse/cmd/internal/flaghelp"
	"github.com/tidehouse/tidehouse/internal/net/certs"
)

const tlsOn = "--tls or --tls-ca"

// clientTLS holds the TLS flags of a command that connects to a cluster.
type clientTLS struct {
	on    bool
	files certs.Files
}

func (f flags) clientTLS() *clientTLS {
	c := &clientTLS{}
	f.BoolVar(&c.on, "tls", false, "connect with TLS, which the other --tls flags imply")
	c.files.ClientFlags(f.FlagSet)
	return c
}

// load returns nil for plain text.
func (c *clientTLS) load() (*certs.Source, error) {
	if !c.on && c.files == (certs.Files{}) {
		return nil, nil
	}
	return certs.Load(c.files, slog.Default())
}

// tlsFromEnv sets the TLS flags from the variables that metad and computed read: --tls-ca from TIDEHOUSE_TLS_CA.
func (f flags) tlsFromEnv() (err error) {
	f.VisitAll(func(def *flag.Flag) {
		env := flaghelp.EnvName(def.Name)
		if value := os.Getenv(env); value != "" && strings.HasPrefix(def.Name, "tls") && def.Value.Set(value) != nil {
			err = fmt.Errorf("%s: %q is not a value for --%s", env, value, def.Name)
		}
	})
	return err
}
