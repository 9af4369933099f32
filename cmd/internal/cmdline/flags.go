package cmdline

import (
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tidehouse/tidehouse/internal/net/certs"
)

// EnvName is the environment variable that stands for a flag: TIDEHOUSE_TLS_CA for tls-ca.
func EnvName(flagName string) string {
	return "TIDEHOUSE_" + strings.ToUpper(strings.ReplaceAll(flagName, "-", "_"))
}

// SetFromEnv sets each flag whose name begins with prefix from its environment variable, unless the command line gave it.
// --help and --version are never read from there.
func SetFromEnv(flags *pflag.FlagSet, prefix string) (firstErr error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed || flag.Name == "help" || flag.Name == "version" || !strings.HasPrefix(flag.Name, prefix) {
			return
		}
		value := os.Getenv(EnvName(flag.Name))
		if value == "" {
			return
		}
		if err := flag.Value.Set(value); err != nil && firstErr == nil {
			firstErr = Usagef("%s: %s", EnvName(flag.Name), whyInvalid(flag, err))
		}
	})
	return firstErr
}

// List splits a flag's value at commas and spaces.
func List(value string) []string { return strings.Fields(strings.ReplaceAll(value, ",", " ")) }

// ClientTLSFlags defines the TLS flags of a program that only connects.
func ClientTLSFlags(flags *pflag.FlagSet, files *certs.Files) {
	flags.StringVar(&files.CA, "tls-ca", "", "PEM `file` of the authorities to trust, instead of the system's")
	flags.StringVar(&files.ServerName, "tls-server-name", "", "`name` to expect in the cluster's certificates, instead of each host's")
}

// ServerTLSFlags defines the TLS flags of a program that listens as well as connects.
func ServerTLSFlags(flags *pflag.FlagSet, files *certs.Files) {
	flags.StringVar(&files.Cert, "tls-cert", "", "PEM `file` of a certificate; it turns TLS on for every port")
	flags.StringVar(&files.Key, "tls-key", "", "PEM `file` of the certificate's private key")
	ClientTLSFlags(flags, files)
}

// dashedOperand matches a query that begins with a comment, and a negative number. No flag's name looks like either.
var dashedOperand = regexp.MustCompile(`^-+(\d|[^=]*\s)`)

// protectOperands puts a "--" before the operands if one of them begins with a dash, which pflag would take for a flag.
// args begin with the command's name, and flags are that command's.
func protectOperands(flags *pflag.FlagSet, args []string) []string {
	var options, operands []string
	dashed := false
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "--":
			operands = append(operands, args[i+1:]...)
			i = len(args)
		case dashedOperand.MatchString(arg):
			operands, dashed = append(operands, arg), true
		case dashed && (arg == "-" || !strings.HasPrefix(arg, "-")):
			operands = append(operands, arg) // It keeps its place after the dashed one.
		case takesValue(flags, arg):
			if i+1 == len(args) {
				return append(options, arg) // pflag reports the missing value.
			}
			options = append(options, arg, args[i+1])
			i++
		default:
			options = append(options, arg)
		}
	}
	if !dashed {
		return args
	}
	return slices.Concat(options, []string{"--"}, operands)
}

// takesValue reports whether arg is a flag whose value is the next argument.
func takesValue(flags *pflag.FlagSet, arg string) bool {
	name, isFlag := strings.CutPrefix(arg, "--")
	flag := flags.Lookup(name)
	return isFlag && flag != nil && flag.NoOptDefVal == ""
}
