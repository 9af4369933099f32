package daemon

import (
	"flag"
	"log/slog"
	"strings"
	"testing"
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
		fs := flag.NewFlagSet("test", flag.ContinueOnError)
		logs := newLogFlags(fs)
		if err := parse(fs, strings.Fields(args)); err != nil {
			out.WriteString(err.Error())
		} else {
			log := logs.logger(&out)
			log.Debug("chatty")
			log.Info("calm")
			log.Warn("worried")
		}
		if first, _, _ := strings.Cut(out.String(), "\n"); !strings.HasSuffix(first, want) {
			t.Errorf("%q: the first line is %q, want it to end in %q", args, first, want)
		}
	}
}
