package cli

import (
	"context"
	"errors"
	"math"
	"os"
	"slices"

	"golang.org/x/term"

	"github.com/tidehouse/tidehouse/cmd/internal/cli/shell"
	"github.com/tidehouse/tidehouse/internal/load"
)

func (a App) load(ctx context.Context, args []string) error {
	l := &load.Loader{In: a.In, Out: a.Out, Err: a.Err}
	f := newFlags("load", "--table T [FILE...]")
	f.StringVar(&l.Table, "table", "", "the `name` of the table, which is created if there is none")
	l.Options.Flags(f.FlagSet)
	conn := f.connection(&l.Client)
	files, err := f.parse(args, 0, math.MaxInt)
	if err != nil {
		return err
	}
	if keyboard, ok := a.In.(*os.File); len(files) == 0 && (!ok || !term.IsTerminal(int(keyboard.Fd()))) {
		files = []string{"-"}
	}
	switch first := slices.Index(files, "-"); {
	case l.Table == "":
		return usageError{errors.New("missing --table; usage: " + f.synopsis())}
	case len(files) == 0:
		return usageError{errors.New("name a file, or pipe one in; usage: " + f.synopsis())}
	case first >= 0 && slices.Contains(files[first+1:], "-"):
		return usageError{errors.New("standard input can be read only once")}
	}
	if err := conn.apply(); err != nil {
		return err
	}
	login := &shell.Shell{In: a.In, Out: a.Out, Err: a.Err, Client: l.Client}
	if err := login.Login(ctx); err != nil {
		return err
	}
	l.Client = login.Client
	return conn.explain(l.Run(ctx, files...))
}
