package cli

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"

	"github.com/tidehouse/tidehouse/cmd/internal/flaghelp"
)

// flags parses one command's arguments, with flags before, between or after the others.
type flags struct {
	*flag.FlagSet
	operands string // as the usage line shows them
}

func newFlags(command, operands string) flags {
	set := flag.NewFlagSet(command, flag.ContinueOnError)
	set.SetOutput(io.Discard)
	return flags{set, operands}
}

// helpWanted is what parse returns for -h. Since it carries the flags, help and completion learn them by running a command.
type helpWanted struct{ flags flags }

func (helpWanted) Error() string { return flag.ErrHelp.Error() }

// parse returns the arguments that are not flags, of which there must be from least to most.
func (f flags) parse(args []string, least, most int) ([]string, error) {
	if err := f.tlsFromEnv(); err != nil {
		return nil, usageError{err}
	}
	options, operands := f.separate(args)
	err := f.Parse(options)
	switch {
	case errors.Is(err, flag.ErrHelp):
		return nil, helpWanted{f}
	case err != nil:
		return nil, usageError{fmt.Errorf("%s; see `tidehouse %s -h`", flaghelp.Explain(f.FlagSet, err), f.Name())}
	case len(operands) < least:
		return nil, usageError{fmt.Errorf("missing argument; usage: %s", f.synopsis())}
	case len(operands) > most:
		return nil, usageError{fmt.Errorf("unexpected argument %q; usage: %s", operands[most], f.synopsis())}
	}
	return operands, nil
}

func (f flags) separate(args []string) (options, operands []string) {
	for i := 0; i < len(args); i++ {
		arg := args[i]
		if arg == "--" {
			return options, append(operands, args[i+1:]...)
		}
		name, _, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		// A query may begin with a comment, and a number with a minus.
		if !strings.HasPrefix(arg, "-") || name == "" || strings.ContainsAny(name, " \t\n") || (name[0] >= '0' && name[0] <= '9') {
			operands = append(operands, arg)
			continue
		}
		options = append(options, arg)
		if def := f.Lookup(name); def != nil && !hasValue && !flaghelp.IsSwitch(def) && i+1 < len(args) {
			i++
			options = append(options, args[i])
		}
	}
	return options, operands
}

func (f flags) given(name string) (found bool) {
	f.Visit(func(def *flag.Flag) { found = found || def.Name == name })
	return found
}

func (f flags) synopsis() string {
	return strings.TrimSpace("tidehouse " + f.Name() + " [flags] " + f.operands)
}
