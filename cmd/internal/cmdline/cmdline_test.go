package cmdline

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/spf13/cobra"
)

// run runs a program whose command "show" prints its flags and operands.
func run(args ...string) (status int, output string) {
	show := &cobra.Command{Use: "show", Args: Operands(0, 3)}
	text, count, on := show.Flags().String("text", "", ""), show.Flags().Int("count", 0, ""), show.Flags().Bool("on", false, "")
	show.RunE = func(cmd *cobra.Command, args []string) error {
		if err := SetFromEnv(cmd.Flags(), ""); err != nil {
			return err
		}
		cmd.Printf("%q %d %v %q", *text, *count, *on, args)
		return nil
	}
	AddVersionFlag(show)
	serve := Service(&cobra.Command{Use: "serve"}, func(ctx context.Context) error {
		if err := syscall.Kill(os.Getpid(), syscall.SIGTERM); err != nil {
			return err
		}
		<-ctx.Done()
		return errors.New("stopped")
	})
	root := &cobra.Command{Use: "program"}
	root.AddCommand(show, serve)
	var out strings.Builder
	root.SetOut(&out)
	root.SetErr(&out)
	status = Run(root, args)
	return status, out.String()
}

func TestArgumentsAndExitStatuses(t *testing.T) {
	for line, want := range map[string]string{
		"show|a|--count|2|b|--on":        `0 "" 2 true ["a" "b"]`,
		"show|-- why\nSELECT 1|--text|x": `0 "x" 0 false ["-- why\nSELECT 1"]`,
		"show|a|--on|-1|b":               `0 "" 0 true ["a" "-1" "b"]`,
		"show|--text|-- a b|--count|-1":  `0 "-- a b" -1 false []`,
		"show|--text=a b|-1|--|--on":     `0 "a b" 0 false ["-1" "--on"]`,
		"show|-1|--text":                 "2 program: --text needs a value; see `program show -h`\n",
		"show|--cuont|1":                 "2 program: unknown flag --cuont (did you mean --count?); see `program show -h`\n",
		"show|--no":                      "2 program: unknown flag --no; see `program show -h`\n",
		"show|--count|two":               "2 program: invalid value \"two\" for --count: want a whole number; see `program show -h`\n",
		"show|-text=hunter2":             "2 program: flags begin with two dashes; see `program show -h`\n",
		"show|---text=hunter2":           "2 program: flags are written --name or --name=value; see `program show -h`\n",
		"show|--secret=hunter2":          "2 program: unknown flag --secret; see `program show -h`\n",
		"show|a|b|c|d":                   "2 program: unexpected argument \"d\"; usage: program show [flags]\n",
		"serve":                          "1 serve: stopped\n",
	} {
		status, output := run(strings.Split(line, "|")...)
		if got := fmt.Sprint(status, " ", output); got != want {
			t.Errorf("%q: got %q, want %q", line, got, want)
		}
	}
}

func TestTheCommandLineWinsOverTheEnvironment(t *testing.T) {
	t.Setenv("TIDEHOUSE_TEXT", "from the environment")
	t.Setenv("TIDEHOUSE_COUNT", "3")
	t.Setenv("TIDEHOUSE_VERSION", "v1.2")
	t.Setenv("TIDEHOUSE_HELP", "none")
	if status, got := run("show", "--text", ""); status != 0 || got != `"" 3 false []` {
		t.Errorf("got status %d and %q", status, got)
	}
	t.Setenv("TIDEHOUSE_COUNT", "hunter2")
	if status, got := run("show"); status != 2 || got != "program: TIDEHOUSE_COUNT: want a whole number\n" {
		t.Errorf("got status %d and %q", status, got)
	}
}
