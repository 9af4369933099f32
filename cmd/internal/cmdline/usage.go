package cmdline

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// usageError is a mistake on the command line.
type usageError struct{ error }

// Usagef returns the error for a mistake on the command line, for which Run returns status 2.
func Usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Operands accepts from least to most arguments that are not flags.
func Operands(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return Usagef("missing argument; usage: %s", cmd.UseLine())
		case len(args) > most:
			return Usagef("unexpected argument %q; usage: %s", args[most], cmd.UseLine())
		}
		return nil
	}
}

// RequireSubcommand makes it a mistake to call cmd without one of its subcommands. Cobra would print help and report success.
func RequireSubcommand(cmd *cobra.Command) {
	cmd.Args = cobra.ArbitraryArgs
	cmd.FParseErrWhitelist.UnknownFlags = true // They are meant for the subcommand, whose name is the mistake to report.
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var names []string
		for _, sub := range cmd.Commands() {
			names = append(names, sub.Name())
		}
		usage := cmd.CommandPath() + " " + strings.Join(names, "|")
		if len(args) == 0 {
			return Usagef("missing argument; usage: %s", usage)
		}
		return Usagef("unknown command %q; usage: %s", args[0], usage)
	}
}

// explainFlagError rewords an error of pflag. Some of those quote a whole argument, whose value may be a password.
func explainFlagError(cmd *cobra.Command, err error) error {
	text := err.Error()
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		text = "unknown flag --" + unknown.GetSpecifiedName() + suggestFlag(cmd.Flags(), unknown.GetSpecifiedName())
		if unknown.GetSpecifiedShortnames() != "" {
			text = "flags begin with two dashes"
		}
	}
	if errors.As(err, new(*pflag.InvalidSyntaxError)) {
		text = "flags are written --name or --name=value"
	}
	if missing, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		text = "--" + missing.GetFlag().Name + " needs a value"
	}
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		flag := invalid.GetFlag()
		text = fmt.Sprintf("invalid value %q for --%s: %s", invalid.GetValue(), flag.Name, whyInvalid(flag, invalid.Unwrap()))
	}
	return Usagef("%s; see `%s -h`", text, cmd.CommandPath())
}

// whyInvalid says what a flag takes, where its own error would name a function of Go's library.
func whyInvalid(flag *pflag.Flag, err error) string {
	switch flag.Value.Type() {
	case "bool":
		return "want true or false"
	case "int":
		return "want a whole number"
	case "duration":
		return "want a time such as 30s, 5m or 24h"
	}
	return err.Error()
}

// suggestFlag returns a remark that names the flags near a mistyped name, or nothing if there are none.
// Cobra makes suggestions only for commands, so it is shown the flags as commands.
func suggestFlag(flags *pflag.FlagSet, typed string) string {
	if len(typed) < 3 {
		return ""
	}
	choices := &cobra.Command{SuggestionsMinimumDistance: min(len(typed)/2, 2)}
	flags.VisitAll(func(flag *pflag.Flag) {
		choices.AddCommand(&cobra.Command{Use: flag.Name, Run: func(*cobra.Command, []string) {}})
	})
	near := choices.SuggestionsFor(typed)
	if len(near) == 0 {
		return ""
	}
	return " (did you mean --" + strings.Join(near, " or --") + "?)"
}
