package cli

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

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
	for _, c := range (App{}).commands() {
		help := output(t, "help", c.name)
		if !strings.Contains(help, c.summary) || help != output(t, c.name, "--help") {
			t.Errorf("%s has the help:\n%s", c.name, help)
		}
		for _, name := range regexp.MustCompile(`--[\w-]+`).FindAllString(strings.Join(c.examples, " "), -1) {
			if !strings.Contains(help, "\n  "+name+" ") {
				t.Errorf("an example of %s has %s, which is not its flag", c.name, name)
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
		"up --n": "--native --nodes", "completion ": "bash fish zsh", "load ": "", "kafka add --topic ": "", "nothing --": "", "help up --": "",
	} {
		got := output(t, append([]string{completeCommand}, strings.Split(line, " ")...)...)
		if got = strings.Join(strings.Fields(got), " "); got != want {
			t.Errorf("after %q got %q, want %q", line, got, want)
		}
	}
}

func TestBashPassesOnTheWordsUpToTheCursor(t *testing.T) {
	got, err := exec.Command("bash", "-c", output(t, "completion", "bash")+`
		tidehouse() { printf '(%s)\n' "$@"; }
		COMP_WORDS=(tidehouse kafka '' later) COMP_CWORD=2
		_tidehouse && echo "${COMPREPLY[@]}"`).CombinedOutput()
	if want := "(" + completeCommand + ") (kafka) ()\n"; err != nil || string(got) != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}
