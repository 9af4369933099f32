package daemon

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/cmd/internal/cmdline"
)

func TestLogFlagsChooseFormAndLevel(t *testing.T) {
	defer slog.SetDefault(slog.Default())
	for args, want := range map[string]string{
		"":                                   `level=INFO msg=calm`,
		"--log-level debug":                  `level=DEBUG msg=chatty`,
		"--log-format json --log-level warn": `"level":"WARN","msg":"worried"}`,
		"--log-format xml":                   "want text or json; see `test -h`",
		"--log-level loud":                   "unknown name; see `test -h`",
	} {
		var out strings.Builder
		var logs logFlags
		cmd := newCommand("test", "", func(context.Context) error {
			log := logs.logger(&out)
			log.Debug("chatty")
			log.Info("calm")
			log.Warn("worried")
			return nil
		})
		logs.define(cmd.Flags())
		cmd.SetErr(&out)
		cmdline.Run(cmd, strings.Fields(args))
		if first, _, _ := strings.Cut(out.String(), "\n"); !strings.HasSuffix(first, want) {
			t.Errorf("%q: the first line is %q, want it to end in %q", args, first, want)
		}
	}
}
