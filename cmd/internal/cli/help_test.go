package cli

import (
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/tidehouse/tidehouse/internal/buildid"
)

func output(t *testing.T, args ...string) string {
	t.Helper()
	var out strings.Builder
	if status := (App{Out: &out, Err: &out}).Run(args); status != 0 {
		t.Fatalf("%q ended with status %d: %s", args, status, out.String())
	}
	return out.String()
}

func TestEveryCommandHasHelpWhoseExamplesUseItsFlags(t *testing.T) {
	list := output(t, "help")
	for commands := (App{}).root(nil).Commands(); len(commands) > 0; commands = commands[1:] {
		cmd := commands[0]
		if cmd.GroupID == "" && cmd.Example == "" {
			continue
		}
		commands = append(commands, cmd.Commands()...)
		path := strings.Fields(cmd.CommandPath())[1:]
		help := output(t, append([]string{"help"}, path...)...)
		if !strings.Contains(list, "\n  "+path[0]+" ") || !strings.Contains(help, cmd.Short) || help != output(t, append(path, "-h")...) {
			t.Errorf("%s has the help:\n%s", path, help)
		}
		for _, name := range regexp.MustCompile(`--([\w-]+)`).FindAllStringSubmatch(cmd.Example, -1) {
			if cmd.Flag(name[1]) == nil {
				t.Errorf("an example of %s has %s, which is not its flag", path, name[0])
			}
		}
	}
}

func TestVersion(t *testing.T) {
	for _, arg := range []string{"version", "--version"} {
		if got := output(t, arg); !strings.HasPrefix(got, "tidehouse "+buildid.Name()+" (") {
			t.Errorf("%s printed %q", arg, got)
		}
	}
}

func TestCompletion(t *testing.T) {
	for line, want := range map[string]string{
		"s": "sql status scale secrets", "help d": "doctor drain", "kafka ": "add", "kafka add --broker": "--broker-ca --broker-tls --brokers",
		"up --n": "--native --nodes", "completion ": "bash zsh fish powershell", "load ": "", "kafka add --topic ": "",
	} {
		got := output(t, append([]string{cobra.ShellCompNoDescRequestCmd}, strings.Split(line, " ")...)...)
		got, _, _ = strings.Cut(got, ":") // What follows tells the shell whether to offer files.
		if got = strings.Join(strings.Fields(got), " "); got != want {
			t.Errorf("after %q got %q, want %q", line, got, want)
		}
	}
}

func TestEachShellGetsAScriptThatAsksTheProgram(t *testing.T) {
	for _, shell := range []string{"bash", "zsh", "fish"} {
		if script := output(t, "completion", shell); !strings.Contains(script, cobra.ShellCompRequestCmd) {
			t.Errorf("the script for %s is:\n%s", shell, script)
		}
	}
}
