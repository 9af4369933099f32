package load

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding"
)

// Options settle what a file leaves open. The zero value has everything worked out from the files.
type Options struct {
	format    string
	encoding  encoding.Encoding
	delimiter byte
	header    *int // the line of the names, or 0 if there is none
	skip      *int
	footer    *int
	decimal   byte
	dateOrder string
	zone      *time.Location
	nulls     []string
	units     []string
	serials   []string // names of columns, or noSerials
}

// Flags defines a flag for each option.
func (o *Options) Flags(f *pflag.FlagSet) {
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
	f.Func("skip", "the `number` of rows to leave out below the header", count(&o.skip))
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
	f.Func("serial-dates", "a `column` whose numbers are a spreadsheet's dates, or none; may be repeated", collect(&o.serials))
	f.Func("timezone", "the `zone` of times without an offset, such as UTC or Europe/Berlin", func(v string) (err error) {
		o.zone, err = time.LoadLocation(v)
		return err
	})
	f.Func("null", "a `text` that means NULL in every column; may be repeated", collect(&o.nulls))
	f.Func("unit", "a `text` to drop from numbers, such as % or kg; may be repeated", collect(&o.units))
}

// Set gives a value to the option whose flag has that name.
func (o *Options) Set(name, value string) error {
	var flags pflag.FlagSet
	o.Flags(&flags)
	flag := flags.Lookup(name)
	if flag == nil {
		return errors.New("no such flag")
	}
	return flag.Value.Set(value)
}

func collect(to *[]string) func(string) error {
	return func(v string) error {
		*to = append(*to, v)
		return nil
	}
}

// orZero is the value of a count that may not have been given.
func orZero(count *int) int {
	if count == nil {
		return 0
	}
	return *count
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
