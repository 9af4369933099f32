package daemon

import (
	"errors"
	"io"
	"log/slog"

	"github.com/spf13/pflag"
)

// logFlags say what is logged, and in which form.
type logFlags struct {
	format logFormat
	level  slog.Level
}

type logFormat string

func (f *logFormat) String() string { return string(*f) }

func (f *logFormat) Type() string { return "format" }

func (f *logFormat) Set(value string) error {
	if value != "text" && value != "json" {
		return errors.New("want text or json")
	}
	*f = logFormat(value)
	return nil
}

func (l *logFlags) define(fs *pflag.FlagSet) {
	l.format = "text"
	fs.Var(&l.format, "log-format", "`form` of the log: text or json")
	fs.TextVar(&l.level, "log-level", slog.LevelInfo, "the lowest `level` that is logged: debug, info, warn or error")
}

// logger also becomes the default, so that what libraries print through package log takes the same form.
func (l *logFlags) logger(w io.Writer) *slog.Logger {
	opts := &slog.HandlerOptions{Level: l.level}
	log := slog.New(slog.NewTextHandler(w, opts))
	if l.format == "json" {
		log = slog.New(slog.NewJSONHandler(w, opts))
	}
	slog.SetDefault(log)
	return log
}
