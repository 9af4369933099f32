package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/cmd/internal/flaghelp"
)

// completeCommand is what the scripts call, so they need no change when commands or flags do.
const completeCommand = "__complete"

// scripts offer files' names where the program has nothing to offer.
var scripts = map[string]string{
	"bash": `_tidehouse() { COMPREPLY=($(tidehouse __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)); }
complete -o default -F _tidehouse tidehouse
`,
	"fish": `function __tidehouse_complete
    set -l typed (commandline -opc)
    set -l word (commandline -ct)
    tidehouse __complete $typed[2..-1] "$word" 2>/dev/null | string match -r '.+'; or __fish_complete_path "$word"
end
complete -c tidehouse -f -a '(__tidehouse_complete)'
`,
	"zsh": `_tidehouse() {
  local -a found
  found=($(tidehouse __complete "${(@)words[2,CURRENT]}" 2>/dev/null))
  if (( $#found )); then compadd -a found; else _files; fi
}
(( $+functions[compdef] )) || { autoload -Uz compinit && compinit; }
compdef _tidehouse tidehouse
`,
}

func shells() []string { return slices.Sorted(maps.Keys(scripts)) }

func (a App) completion(_ context.Context, args []string) error {
	operands, err := newFlags("completion", "bash|fish|zsh").parse(args, 1, 1)
	if err != nil {
		return err
	}
	script, ok := scripts[operands[0]]
	if !ok {
		return usageError{fmt.Errorf("no completion for %q: want bash, fish or zsh", operands[0])}
	}
	_, err = fmt.Fprint(a.Out, script)
	return err
}

// complete prints what the last of the words may become, one to a line.
func (a App) complete(words []string) error {
	if len(words) == 0 {
		words = []string{""}
	}
	typed, word := words[:len(words)-1], words[len(words)-1]
	for _, choice := range a.choices(typed, word) {
		if !strings.HasPrefix(choice, word) {
			continue
		}
		if _, err := fmt.Fprintln(a.Out, choice); err != nil {
			return err
		}
	}
	return nil
}

func (a App) choices(typed []string, word string) []string {
	if len(typed) == 0 || slices.Equal(typed, []string{"help"}) {
		return a.commandNames()
	}
	c, ok := a.command(typed[0])
	if !ok || c.name == "help" {
		return nil
	}
	if strings.HasPrefix(word, "-") {
		if wanted, ok := errors.AsType[helpWanted](c.run(context.Background(), []string{"-h"})); ok {
			return flaghelp.Names(wanted.flags.FlagSet)
		}
	}
	if len(typed) == 1 {
		return c.words
	}
	return nil
}
