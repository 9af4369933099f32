package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tidehouse/tidehouse/internal/local"
	"github.com/tidehouse/tidehouse/internal/sqlclient"
	"github.com/tidehouse/tidehouse/internal/sqltext"
)

// shell runs the statements of `tidehouse sql`.
type shell struct {
	App
	client sqlclient.Client
}

func (a App) sql(ctx context.Context, args []string) error {
	defaults := local.Defaults()
	s := shell{a, sqlclient.Client{Password: defaults.Password}}
	f := newFlags("sql", "[QUERY]", a.Out)
	f.StringVar(&s.client.Addr, "http", defaults.HTTP, "the `address` of the HTTP interface; TIDEHOUSE_PASSWORD holds its password, if any")
	f.StringVar(&s.client.Database, "database", "", "the `name` of the current database")
	f.StringVar(&s.client.Format, "format", "", "the `name` of the output format (default PrettyCompact on a terminal, else TabSeparated)")
	tls := f.clientTLS()
	operands, err := f.parse(args, 0, 1)
	if err != nil {
		return err
	}
	if s.client.TLS, err = tls.load(); err != nil {
		return err
	}
	s.client.Addr = strings.TrimSuffix(strings.TrimPrefix(s.client.Addr, "http://"), "/")
	if s.client.Format == "" {
		s.client.Format = "TabSeparated"
		if isTerminal(a.Out) {
			s.client.Format = "PrettyCompact"
		}
	}
	switch {
	case len(operands) == 1:
		return s.one(ctx, operands[0])
	case isTerminal(a.In):
		return s.prompt(ctx)
	}
	return s.script(ctx)
}

func (s shell) run(ctx context.Context, statement string, data io.Reader) error {
	err := s.client.Run(ctx, statement, data, s.Out)
	if errors.Is(err, sqlclient.ErrUnreachable) {
		return fmt.Errorf("%w: %s", err, notRunning("--http"))
	}
	if err != nil && !strings.HasPrefix(err.Error(), "Code: ") {
		return fmt.Errorf("%w%s", err, s.client.TLS.Advice(err.Error(), tlsOn))
	}
	return err
}

func (s shell) one(ctx context.Context, statement string) error {
	if head, ok := awaitsData(statement); ok && !isTerminal(s.In) {
		return s.run(ctx, head, s.In)
	}
	return s.run(ctx, statement, nil)
}

// awaitsData reports whether statement is an INSERT that ends where its rows would begin, and returns it up to there.
func awaitsData(statement string) (head string, ok bool) {
	tokens := sqltext.Lex(statement)
	if n := len(tokens); n > 0 && tokens[n-1].Is(";") {
		statement, tokens = statement[:tokens[n-1].Start], tokens[:n-1]
	}
	n := len(tokens)
	if n < 3 || !tokens[0].Is("INSERT") || (!tokens[n-2].Is("FORMAT") && !tokens[n-1].Is("VALUES")) {
		return "", false
	}
	has := func(word string) bool {
		return slices.ContainsFunc(tokens, func(t sqltext.Token) bool { return t.Is(word) })
	}
	// A SELECT reads what the client sends only through input().
	return strings.TrimSpace(statement), !has("SELECT") || has("INPUT")
}

// script runs the statements of standard input in order, up to the first that fails.
func (s shell) script(ctx context.Context) error {
	text, err := io.ReadAll(s.In)
	if err != nil {
		return fmt.Errorf("read standard input: %w", err)
	}
	statements, last := sqltext.Split(string(text))
	if last != "" {
		statements = append(statements, last)
	}
	for i, statement := range statements {
		if err := s.run(ctx, statement, nil); err != nil {
			return fmt.Errorf("statement %d of %d: %w", i+1, len(statements), err)
		}
	}
	return nil
}

// prompt reads statements from a person. An error costs only the rest of what was entered with it.
func (s shell) prompt(ctx context.Context) error {
	if err := (shell{App{Out: io.Discard}, s.client}).run(ctx, "SELECT 1", nil); err != nil {
		return err
	}
	fmt.Fprintf(s.Err, "Connected to %s. End a statement with a semicolon; exit or Ctrl-D leaves.\n", s.client.Addr)
	lines := bufio.NewReader(s.In)
	for pending := ""; ; {
		if pending == "" {
			fmt.Fprint(s.Err, "tidehouse> ")
		} else {
			fmt.Fprint(s.Err, "        -> ")
		}
		line, err := lines.ReadString('\n')
		if errors.Is(err, io.EOF) {
			fmt.Fprintln(s.Err)
			return nil
		}
		if err != nil {
			return err
		}
		if word := strings.ToLower(strings.Trim(line, " \t\r\n;")); pending == "" && (word == "exit" || word == "quit") {
			return nil
		}
		var statements []string
		statements, pending = sqltext.Split(pending + line)
		for _, statement := range statements {
			began := time.Now()
			if err := s.run(ctx, statement, nil); err != nil {
				fmt.Fprintf(s.Err, "%v\n\n", err)
				pending = ""
				break
			}
			fmt.Fprintf(s.Err, "Ok, in %.3f s.\n\n", time.Since(began).Seconds())
		}
	}
}
