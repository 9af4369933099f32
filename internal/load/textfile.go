package load

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sync/atomic"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

// textFile is CSV, TSV or JSON, with what a first reading of all of it has shown.
type textFile struct {
	*input
	options  Options
	encoding encoding.Encoding
	verified bool // All of it has been seen to be UTF-8.
	json     bool
	layout   layout

	rows      int
	names     []string
	profiles  []*profile
	styles    []style
	serials   []bool // by column: --serial-dates names it
	timeZones timeZones
	notes     []string
}

var (
	jsonStart = regexp.MustCompile(`^(\s*(` + fence + `|//|# )[^\r\n]*[\r\n])*[\s\x1e]*(\{\s*["}]|\[\s*[{\]])`)
	jsonName  = regexp.MustCompile(`(?i)\.(nd)?jsonl?(\.\w{2,4})?$`)
)

// surveyText reads a file once for its encoding and once for its values, adding its size to done for each.
func surveyText(ctx context.Context, in *input, start []byte, o Options, done *atomic.Int64) (f *textFile, err error) {
	f = &textFile{input: in, options: o, encoding: o.encoding, timeZones: timeZones{stated: o.zone}}
	if f.encoding == nil {
		f.encoding = announcedEncoding(start)
	}
	if f.encoding != nil {
		done.Add(in.size)
	} else if err := f.findEncoding(ctx, start, done); err != nil {
		return nil, err
	}
	text, _ := io.ReadAll(decode(bytes.NewReader(start), f.encoding)) // Decoders replace what they cannot read.
	if len(bytes.TrimSpace(text)) == 0 && len(start) < sampleBytes {
		return nil, nothingToRead(in.name, nil)
	}
	if f.json = o.format == "json" || o.format == "" && (jsonStart.Match(text) || jsonName.MatchString(in.name)); !f.json {
		if f.layout, err = findLayout(in.name, string(text), len(start) < sampleBytes, o); err != nil {
			return nil, err
		}
		if f.layout.titled {
			f.notef("the header is on line %d, and what is above it is left out", f.layout.header)
		}
	}
	return f, f.survey(ctx, done)
}

func (f *textFile) findEncoding(ctx context.Context, start []byte, done *atomic.Int64) error {
	if i := bytes.IndexAny(start, "\x00\r\n"); i >= 0 && start[i] == 0 {
		return errNotText(f.name)
	}
	return f.read(ctx, done, func(r io.Reader) (err error) {
		if f.encoding, err = utf8OrWindows(r, f.name); f.encoding == charmap.Windows1252 {
			f.notef("not UTF-8, so read as Windows-1252; --encoding names another")
		}
		f.verified = f.encoding == unicode.UTF8
		return err
	})
}

func (f *textFile) notef(format string, args ...any) {
	f.notes = append(f.notes, f.name+": "+fmt.Sprintf(format, args...))
}

// survey starts again if it finds a row that is no data, since that row has spoiled the profiles.
func (f *textFile) survey(ctx context.Context, done *atomic.Int64) error {
	var suspectRows suspectRows
	f.rows, f.profiles = 0, nil
	grow := func(names []string) {
		for f.names = names; len(f.profiles) < len(names); {
			f.profiles = append(f.profiles, &profile{})
		}
	}
	reader, err := f.each(ctx, done, func(r row, names []string) error {
		grow(names)
		f.rows++
		for i, c := range r.cells {
			f.profiles[i].see(c, place{f.name, r.line, label(names, i)}, &f.options)
		}
		if !f.json {
			suspectRows.see(r, f)
		}
		return nil
	})
	if err != nil {
		return err
	}
	grow(reader.names())
	f.styles = chooseStyles(f.profiles, f.layout.delimiter, f.options)
	if d, ok := reader.(*delimitedReader); ok {
		suspectRows.below = len(d.remarks)
	}
	switch trimmed, err := suspectRows.trim(ctx, f); {
	case err != nil:
		return err
	case trimmed:
		return f.survey(ctx, new(atomic.Int64))
	}
	for i, s := range f.styles {
		f.styles[i].timeZones = &f.timeZones
		if p := f.profiles[i]; s.decimal == ',' && f.options.decimal == 0 && f.layout.delimiter != ';' && p.numbers[0].pointed &&
			p.numbers[0].fits == p.values {
			f.notef("the commas in column %s are read as decimal marks; --decimal point says otherwise", label(f.names, i))
		}
	}
	holdsObjects := func(p *profile) bool { return p.elements != nil && p.elements.objects.fits > 1 }
	if i := slices.IndexFunc(f.profiles, holdsObjects); i >= 0 && f.rows == 1 {
		f.notef("the file is one object, and so one row; if the rows are in %s, load that array alone", excerpt(f.names[i]))
	}
	for _, what := range reader.leftOut() {
		f.notef("left out %s", what)
	}
	return suspectRows.check(f)
}

// each calls visit for every data row, and returns the reader that has reached the end.
func (f *textFile) each(ctx context.Context, done *atomic.Int64, visit func(r row, names []string) error) (reader rowReader, err error) {
	err = f.read(ctx, done, func(raw io.Reader) error {
		if reader, err = f.newReader(raw); err != nil {
			return err
		}
		for {
			r, err := reader.next()
			if err == io.EOF { //nolint:errorlint // An error that wraps EOF is a file that ended early.
				return nil
			}
			if err == nil {
				err = f.clean(r, reader.names())
			}
			if err == nil {
				err = visit(r, reader.names())
			}
			if err != nil {
				return err
			}
		}
	})
	return reader, err
}

func (f *textFile) newReader(raw io.Reader) (rowReader, error) {
	text := decode(raw, f.encoding)
	if f.json {
		if o := f.options; orZero(o.header)+orZero(o.skip)+orZero(o.footer) > 0 {
			return nil, errors.New(f.name + " is JSON, which has no --header, --skip or --footer")
		}
		return newJSONReader(f.name, text, f.limits), nil
	}
	d, err := newDelimitedReader(f.name, text, f.layout, f.limits)
	if err == nil && slices.ContainsFunc(d.header, func(name string) bool { return !isIntact(name, f.encoding) }) {
		err = errBadBytes(place{file: f.name, line: f.layout.header})
	}
	return d, err
}

// clean applies --null and --serial-dates, and refuses text that was not decoded whole.
func (f *textFile) clean(r row, names []string) error {
	for i := len(f.serials); i < len(names); i++ {
		f.serials = append(f.serials, slices.ContainsFunc(f.options.serials, func(name string) bool { return isNamed(names, i, name) }))
	}
	for i, c := range r.cells {
		if !f.verified && !isIntact(c.text, f.encoding) {
			return errBadBytes(place{f.name, r.line, label(names, i)})
		}
		if c.is != absent && slices.Contains(f.options.nulls, c.text) {
			r.cells[i] = cell{is: null}
		} else if f.serials[i] {
			r.cells[i] = fromSerial(c)
		}
	}
	return nil
}
