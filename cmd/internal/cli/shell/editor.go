package shell

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/peterh/liner"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// editor reads lines from a person. Prompt returns liner.ErrPromptAborted for Ctrl-C and io.EOF for Ctrl-D.
type editor interface {
	Prompt(prompt string) (string, error)
	AppendHistory(line string)
	Close() error
}

// newEditor takes the terminal until it is closed. pending returns the earlier lines of the statement being typed.
func (s *Shell) newEditor(interrupts <-chan os.Signal, pending func() string) editor {
	// liner knows only the process's own streams.
	if terminal(s.In) != os.Stdin || terminal(s.Out) != os.Stdout || !liner.TerminalSupported() {
		return &plainEditor{in: bufio.NewReader(s.In), out: s.Err, interrupts: interrupts}
	}
	l := liner.NewLiner()
	l.SetCtrlCAborts(true)
	l.SetMultiLineMode(true)
	// Tab is the key for completion, which would otherwise swallow those of pasted text.
	l.SetWordCompleter(func(line string, at int) (head string, completions []string, tail string) {
		head, tail = string([]rune(line)[:at]), string([]rune(line)[at:])
		return head, []string{tab(pending() + head)}, tail
	})
	return l
}

// tab returns what the Tab key adds after text: spaces, whose width the editor knows, unless it may be data.
func tab(text string) string {
	_, rest := sqltext.Split(text)
	if tokens := sqltext.Lex(rest); len(tokens) > 0 && (tokens[0].Is("INSERT") || tokens[len(tokens)-1].Kind == sqltext.Unclosed) {
		return "\t"
	}
	return "    "
}

// plainEditor leaves editing to the terminal.
type plainEditor struct {
	in         *bufio.Reader
	out        io.Writer
	interrupts <-chan os.Signal
	reading    <-chan input // a read that has outlasted Ctrl-C
}

func (e *plainEditor) Prompt(prompt string) (string, error) {
	fmt.Fprint(e.out, prompt)
	if e.reading == nil {
		done := make(chan input, 1)
		e.reading = done
		go func() { // A signal cannot end a read from the terminal.
			text, err := e.in.ReadString('\n')
			done <- input{text, err}
		}()
	}
	select {
	case <-e.interrupts:
		fmt.Fprintln(e.out)
		return "", liner.ErrPromptAborted
	case line := <-e.reading:
		e.reading = nil
		return strings.TrimRight(line.text, "\r\n"), line.err
	}
}

func (*plainEditor) AppendHistory(string) {}
func (*plainEditor) Close() error         { return nil }

type input struct {
	text string
	err  error
}
