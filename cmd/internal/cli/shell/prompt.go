package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/peterh/liner"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/watched"
)

const help = `End a statement with ; to run it, or with \G to see a line for each column.
  Up, Down, Ctrl-R   recall and search earlier statements
  Ctrl-C             cancel the running statement, or drop what is typed
  exit, Ctrl-D       leave

`

// prompter is a running prompt.
type prompter struct {
	*Shell
	session    *session
	history    history
	interrupts chan os.Signal
	// entered is all lines since the last entry of the history, and pending the part that has not been run.
	entered, pending string
}

// prompt reads statements from a person. An error costs only the rest of its line.
func (s *Shell) prompt(ctx context.Context) error {
	p := &prompter{Shell: s, session: newSession(s.Client), interrupts: make(chan os.Signal, 1)}
	if err := p.session.learnDatabase(ctx); err != nil {
		return err
	}
	defer p.session.close(ctx)
	signal.Notify(p.interrupts, os.Interrupt)
	defer signal.Stop(p.interrupts)
	editor := s.newEditor(p.interrupts, func() string { return p.pending })
	defer editor.Close()
	fmt.Fprintf(s.Err, "Connected to %s. End a statement with a semicolon, or type help.\n\n", s.Client.Addr)
	p.history = history{path: s.History, editor: editor}
	p.report(p.history.load())
	for {
		switch line, err := editor.Prompt(promptText(p.session.client.Database, p.pending != "")); {
		case errors.Is(err, liner.ErrPromptAborted):
			p.entered, p.pending = "", ""
		case errors.Is(err, io.EOF):
			fmt.Fprintln(s.Err)
			return nil
		case err != nil:
			return err
		case p.pending == "" && says(line, "exit", "quit", `\q`):
			return nil
		case p.pending == "" && says(line, "help", `\?`):
			fmt.Fprint(s.Err, help)
		default:
			p.take(ctx, line+"\n")
		}
	}
}

func says(line string, words ...string) bool {
	return slices.Contains(words, strings.ToLower(strings.Trim(line, " \t;")))
}

func promptText(database string, continued bool) string {
	database = strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?' // The editor refuses a prompt whose width it cannot know.
	}, database)
	if continued {
		return strings.Repeat(" ", utf8.RuneCountInString(database)) + " -> "
	}
	return database + " :) "
}

// take runs the statements that a line completes.
func (p *prompter) take(ctx context.Context, line string) {
	select {
	case <-p.interrupts: // It came between two statements, and is not meant for these.
	default:
	}
	p.entered += line
	// A long paste is not lexed again for each line.
	if p.pending != "" && !strings.ContainsAny(line, `;\/`) && strings.TrimSpace(line) != "" {
		p.pending += line
		return
	}
	statements, rest, err := sqltext.SplitTyped(p.pending + line)
	p.pending = rest
	if rest == "" {
		p.remember()
	}
	p.report(err)
	for _, st := range statements {
		if err := p.run(ctx, st); err != nil {
			p.report(err)
			p.pending = ""
			p.remember()
			return
		}
	}
}

func (p *prompter) remember() {
	p.report(p.history.add(p.entered))
	p.entered = ""
}

func (p *prompter) report(err error) {
	if err != nil {
		fmt.Fprintf(p.Err, "%v\n\n", err)
	}
}

func (p *prompter) run(ctx context.Context, st sqltext.Piece) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		watched.Receive(ctx, p.interrupts)
		cancel()
	}()
	id, began := uuid.NewString(), time.Now()
	c := clientFor(st, p.session.client).With("query_id", id)
	// A table is small whatever the query, and only the header of a finished one counts its rows.
	table := showsTable(st.SQL, c.Format)
	if table {
		c = c.With("wait_end_of_query", "1")
	}
	out := p.showProgress(ctx, id, began)
	summary, err := p.session.run(ctx, c, st.SQL, out)
	elapsed := time.Since(began)
	out.finish()
	switch read := sqltext.IsRead([]byte(st.SQL)); {
	case err != nil && ctx.Err() != nil && !mayMutate(st.SQL):
		return cancelled(read)
	case err != nil:
		return err
	case ctx.Err() != nil && !read:
		fmt.Fprintf(p.Err, "It had already finished. %s\n\n", outcome(summary, elapsed))
	case table && (summary.ResultRows > 0 || !out.written):
		fmt.Fprintf(p.Err, "%s\n\n", tableOutcome(summary, elapsed))
	default:
		fmt.Fprintf(p.Err, "%s\n\n", outcome(summary, elapsed))
	}
	return nil
}

type cancelled bool

func (read cancelled) Error() string {
	if read {
		return "Cancelled."
	}
	return "Cancelled. The statement took effect whole or not at all, so check before you repeat it."
}
