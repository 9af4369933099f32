// Package load puts files into a table, all or nothing, and makes the table if there is none.
//
// A text file is surveyed whole before any of it is sent, since its last line may be the one that shows its
// encoding, a column's type or the order of day and month. The survey keeps a few counters for each column, so
// memory does not grow with the file. A value that the survey leaves with two meanings, or that its column
// would change, fails the load. Whatever is left out, or read in an unusual way, is reported in a note.
package load

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// Loader is one load and its surroundings.
type Loader struct {
	Client sqlclient.Client
	// Table is [database.]table, with SQL's quotes where a name holds a dot.
	Table   string
	Options Options
	// In is the file "-". Out gets the schema and the count of rows, and Err the notes and the progress.
	In       io.Reader
	Out, Err io.Writer
	// InName, if set, is the name of the file that In holds.
	InName string
	Spool  Spool
	Limits Limits
}

// Run loads the files. Its error says what has become of the table.
func (l *Loader) Run(ctx context.Context, files ...string) error {
	switch err := l.run(ctx, files); {
	case err == nil, errors.Is(err, errUnknown), errors.Is(err, sqlclient.ErrUnreachable):
		return err
	case ctx.Err() != nil:
		return errors.New("nothing was loaded: interrupted")
	default:
		return fmt.Errorf("nothing was loaded: %w", err)
	}
}

func (l *Loader) run(ctx context.Context, files []string) error {
	name := tableName(l.Table)
	table, err := describe(ctx, l.Client, sqltext.Name(name...))
	if err != nil && !sqlclient.HasCode(err, codeUnknownTable) {
		return err
	}
	var sources []source
	defer func() {
		for _, s := range sources {
			s.close()
		}
	}()
	for _, file := range files {
		in, err := l.open(ctx, file)
		if err != nil {
			return err
		}
		in.limits = l.Limits
		sources = append(sources, source{input: in})
	}
	err = withProgress(l.Err, "Reading", 2*totalSize(sources), func(done *atomic.Int64) (err error) {
		for i := 0; i < len(sources) && err == nil; i++ {
			err = l.survey(ctx, &sources[i], done)
		}
		return err
	})
	if err != nil {
		return err
	}
	p, err := newPlan(sources, table)
	l.note(p.notes...)
	if err != nil {
		return err
	}
	if err := l.learnZone(ctx, p.columns, sources); err != nil {
		return err
	}
	if p.isNew {
		fmt.Fprintf(l.Out, "%s;\n", createStatement(sqltext.Name(name...), p.columns, "tuple()"))
	}
	var warnings []string
	// Otherwise [true, 2] within a JSON value would become [1, 2].
	client := l.Client.With("input_format_json_read_bools_as_numbers", "0")
	s := &store{plan: p, client: client, table: name, warn: func(w string) { warnings = append(warnings, w) }}
	err = withProgress(l.Err, "Loading", totalSize(sources), func(done *atomic.Int64) error {
		s.done = done
		return s.run(ctx)
	})
	l.note(warnings...)
	if err == nil {
		for _, s := range sources {
			if s.text != nil && s.text.timeZones.ambiguous != "" {
				l.note(s.name + ": " + s.text.timeZones.ambiguous)
			}
		}
		fmt.Fprintf(l.Out, "Loaded %s into %s.\n", plural(p.rows, "row"), l.Table)
	}
	return err
}

func (l *Loader) survey(ctx context.Context, s *source, done *atomic.Int64) error {
	start, err := s.start(ctx, sampleBytes)
	if err != nil {
		return err
	}
	if !isParquet(start) {
		s.text, err = surveyText(ctx, s.input, start, l.Options, done)
		return err
	}
	done.Add(2 * s.size)
	plain, err := l.Spool.unpack(ctx, s.input)
	if err != nil {
		return err
	}
	if plain != s.input {
		s.close()
		s.input, plain.limits = plain, l.Limits
	}
	s.parquet, err = surveyParquet(ctx, l.Client, plain)
	return err
}

// learnZone tells the text files in which zone the server reads times, if a column may depend on that.
func (l *Loader) learnZone(ctx context.Context, columns []column, sources []source) error {
	if !slices.ContainsFunc(columns, func(c column) bool { return strings.Contains(c.Type, "DateTime") }) {
		return nil
	}
	name, err := l.Client.Value(ctx, "SELECT timezone()")
	zone := zoneNamed(name)
	for _, s := range sources {
		if s.text != nil {
			s.text.timeZones.server = zone
		}
	}
	return err
}

func (l *Loader) note(notes ...string) {
	for _, n := range notes {
		fmt.Fprintln(l.Err, "Note:", n)
	}
}

func totalSize(sources []source) (size int64) {
	for _, s := range sources {
		size += s.size
	}
	return size
}
