// Package shell is `tidehouse sql`: one statement, a script, or a prompt.
package shell

import (
	"context"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// Shell is a client and its surroundings.
type Shell struct {
	In       io.Reader
	Out, Err io.Writer
	// Client gets a format that suits Out, if it has none.
	Client sqlclient.Client
	// History is the path of the prompt's history, or empty for none.
	History string
}

// Run runs the statement, if one is given. Otherwise it prompts on a terminal, and reads a script from anything else.
func (s *Shell) Run(ctx context.Context, statement ...string) error {
	if s.Client.Format == "" {
		s.Client.Format = "TabSeparated"
		if terminal(s.Out) != nil {
			s.Client.Format = "PrettyCompact"
		}
	}
	if err := s.Login(ctx); err != nil {
		return err
	}
	switch {
	case len(statement) > 0:
		return s.one(ctx, statement[0])
	case terminal(s.In) != nil:
		return s.prompt(ctx)
	}
	return s.script(ctx)
}

func (s *Shell) one(ctx context.Context, text string) error {
	if head, ok := awaitsData(text); ok && terminal(s.In) == nil {
		return s.Client.Run(ctx, head, s.In, s.Out)
	}
	c := s.Client
	if statements, _ := sqltext.SplitScript(text); len(statements) == 1 && statements[0].Vertical {
		c, text = clientFor(statements[0], c), statements[0].SQL
	}
	return c.Run(ctx, text, nil, s.Out)
}

// script runs the statements of standard input in order, up to the first that fails.
func (s *Shell) script(ctx context.Context) error {
	text, err := io.ReadAll(s.In)
	if err != nil {
		return fmt.Errorf("read standard input: %w", err)
	}
	statements, err := sqltext.SplitScript(string(text))
	if err != nil {
		return fmt.Errorf("nothing was run: %w", err)
	}
	ses := newSession(s.Client)
	defer ses.close(ctx)
	for i, st := range statements {
		if _, err := ses.run(ctx, clientFor(st, ses.client), st.SQL, s.Out); err != nil {
			return fmt.Errorf("statement %d of %d: %w", i+1, len(statements), err)
		}
	}
	return nil
}

// terminal returns the stream as a file if it is a terminal, or else nil.
func terminal(stream any) *os.File {
	if f, ok := stream.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		return f
	}
	return nil
}
