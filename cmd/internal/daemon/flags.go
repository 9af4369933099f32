// Package daemon is the command lines of metad and computed, which `tidehouse` can also run.
package daemon

import (
	"flag"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/tidehouse/tidehouse/cmd/internal/flaghelp"
	"github.com/tidehouse/tidehouse/internal/buildid"
)

// parse sets flags from the environment and then from args, and checks that the required ones have a value.
func parse(fs *flag.FlagSet, args []string, required ...string) (err error) {
	if len(args) == 1 && (args[0] == "--version" || args[0] == "-version") { // As a flag it would be read from the environment too.
		fmt.Print(buildid.Describe(fs.Name()))
		return flag.ErrHelp
	}
	fs.VisitAll(func(f *flag.Flag) {
		if value := os.Getenv(flaghelp.EnvName(f.Name)); value != "" && err == nil {
			if err = fs.Set(f.Name, value); err != nil {
				err = fmt.Errorf("%s: %w", flaghelp.EnvName(f.Name), err)
			}
		}
	})
	if err != nil {
		return err
	}
	fs.SetOutput(io.Discard)
	if err := fs.Parse(args); err == flag.ErrHelp { //nolint:errorlint // Parse returns it bare.
		fmt.Printf("Usage: %s [flags]\n\nEach flag can also be set in the environment, --s3 as %s.\n\nFlags:\n%s", fs.Name(), flaghelp.EnvName("s3"), flaghelp.List(fs))
		return err
	} else if err != nil {
		return fmt.Errorf("%s; see `%s -h`", flaghelp.Explain(fs, err), fs.Name())
	}
	if fs.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", fs.Arg(0))
	}
	for _, name := range required {
		if fs.Lookup(name).Value.String() == "" {
			return fmt.Errorf("--%s or %s is required", name, flaghelp.EnvName(name))
		}
	}
	return nil
}

func list(commaSeparated string) []string {
	return strings.FieldsFunc(commaSeparated, func(r rune) bool { return r == ',' || r == ' ' })
}

const metricsUsage = "`address` for Prometheus metrics and, with the cluster secret, Go's profiles; by default none"

const s3Usage = "`URL` of the cluster's storage: s3://bucket/prefix or http(s)://host:port/bucket/prefix"
