// Package bytesize reads and prints byte counts for command-line flags.
package bytesize

import (
	"errors"
	"strconv"

	"github.com/dustin/go-humanize"
)

// Size is a number of bytes. A *Size is a pflag.Value.
type Size int64

// The binary units.
const (
	KiB Size = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

// Set accepts a plain number, or one with a binary (512MiB) or decimal (1.5GB) suffix.
func (s *Size) Set(text string) error {
	n, err := humanize.ParseBigBytes(text)
	if err != nil {
		return errors.New("want a number of bytes, such as 1048576, 512MiB or 10GB")
	}
	if !n.IsInt64() {
		return errors.New("too many bytes")
	}
	*s = Size(n.Int64())
	return nil
}

// Type names the kind of value in help.
func (Size) Type() string { return "size" }

// String never rounds, so Set reads back the same size.
func (s Size) String() string {
	for _, unit := range []struct {
		size Size
		name string
	}{{TiB, "TiB"}, {GiB, "GiB"}, {MiB, "MiB"}, {KiB, "KiB"}} {
		if s != 0 && s%unit.size == 0 {
			return strconv.FormatInt(int64(s/unit.size), 10) + unit.name
		}
	}
	return strconv.FormatInt(int64(s), 10)
}
