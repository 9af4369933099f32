package load

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
)

// Options settle what a file leaves open. The zero value has everything worked out from the files.
type Options struct {
	format    string
	encoding  encoding.Encoding
	delimiter byte
	header    *int // the line of the names, or 0 if there is none
	footer    *int
	decimal   byte
	dateOrder string
	nulls     []string
}

// Flags defines a flag for each option.
func (o *Options) Flags(f *flag.FlagSet) {
	f.Func("format", "the `kind` of text: csv (with quotes), tsv (with backslash escapes) or json", func(v string) (err error) {
		o.format, err = oneOf(v, "csv", "tsv", "json")
		return err
	})
	f.Func("encoding", "the `name` of the text's encoding, such as windows-1251", func(v string) (err error) {
		o.encoding, err = encodingNamed(v)
		return err
	})
	f.Func("delimiter", "the `character` between fields, or tab", func(v string) error {
		if v == "tab" || v == `\t` {
			v = "\t"
		}
		if len(v) != 1 || v[0] >= utf8.RuneSelf || strings.ContainsAny(v, "\"\r\n\x00") {
			return errors.New("want one ASCII character, or tab")
		}
		o.delimiter = v[0]
		return nil
	})
	f.Func("header", "the `line` of the column names; 0 if there are none", count(&o.header))
	f.Func("footer", "the `number` of rows to leave out at the end of each file", count(&o.footer))
	f.Func("decimal", "the decimal `mark`: point or comma", func(v string) error {
		v, err := oneOf(v, "point", "comma")
		o.decimal = map[string]byte{"point": '.', "comma": ','}[v]
		return err
	})
	f.Func("date-order", "the `order` in dates such as 03/04/2026: dmy, mdy or ymd", func(v string) (err error) {
		o.dateOrder, err = oneOf(v, dayFirst, monthFirst, yearFirst)
		return err
	})
	f.Func("null", "a `text` that means NULL in every column; may be repeated", func(v string) error {
		o.nulls = append(o.nulls, v)
		return nil
	})
}

func oneOf(value string, allowed ...string) (string, error) {
	if value = strings.ToLower(value); !slices.Contains(allowed, value) {
		return "", fmt.Errorf("want one of %s", strings.Join(allowed, ", "))
	}
	return value, nil
}

func count(to **int) func(string) error {
	return func(v string) error {
		n, err := strconv.Atoi(v)
		if err != nil || n < 0 {
			return errors.New("want a whole number from 0")
		}
		*to = &n
		return nil
	}
}
