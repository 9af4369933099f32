// Package flaghelp words the help and the errors of flags, the same for every program.
package flaghelp

import (
	"flag"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// EnvName is the environment variable that stands for a flag, where one does.
func EnvName(flagName string) string {
	return "TIDEHOUSE_" + strings.ToUpper(strings.ReplaceAll(flagName, "-", "_"))
}

// IsSwitch reports whether a flag takes no value.
func IsSwitch(def *flag.Flag) bool {
	b, ok := def.Value.(interface{ IsBoolFlag() bool })
	return ok && b.IsBoolFlag()
}

// Names lists a set's flags as they are typed.
func Names(set *flag.FlagSet) (names []string) {
	set.VisitAll(func(def *flag.Flag) { names = append(names, "--"+def.Name) })
	return names
}

// List has a line for each flag.
func List(set *flag.FlagSet) string {
	var b strings.Builder
	set.VisitAll(func(def *flag.Flag) {
		kind, text := flag.UnquoteUsage(def)
		if def.DefValue != "" && def.DefValue != "0" && !IsSwitch(def) {
			text += " (default " + def.DefValue + ")"
		}
		fmt.Fprintf(&b, "  %-32s %s\n", "--"+def.Name+" "+kind, text)
	})
	return b.String()
}

var invalidValue = regexp.MustCompile(`(?s)^(invalid (?:boolean )?value ".*" for )(?:flag )?-([\w-]+): (.*)$`)

// Explain rewords an error of set.Parse, which spells flags with one dash and calls most mistakes a "parse error".
func Explain(set *flag.FlagSet, err error) string {
	if name, ok := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); ok {
		return "unknown flag --" + name + Suggest("--"+name, Names(set))
	}
	if name, ok := strings.CutPrefix(err.Error(), "flag needs an argument: -"); ok {
		return "--" + name + " needs a value"
	}
	m := invalidValue.FindStringSubmatch(err.Error())
	if m == nil || set.Lookup(m[2]) == nil {
		return err.Error()
	}
	reason := m[3]
	if value, ok := set.Lookup(m[2]).Value.(flag.Getter); ok && reason == "parse error" {
		switch value.Get().(type) {
		case bool:
			reason = "want true or false"
		case int, int64:
			reason = "want a whole number"
		case time.Duration:
			reason = "want a time such as 30s, 5m or 24h"
		}
	}
	return m[1] + "--" + m[2] + ": " + reason
}
