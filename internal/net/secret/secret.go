// Package secret holds secrets that can be replaced while a process runs.
package secret

import (
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
)

// FileSuffix turns the name of a variable that holds a secret into that of one that names its file.
const FileSuffix = "_FILE"

// maxValues bounds a file, since all of it may be sent with each call.
const maxValues, maxBytes = 8, 1024

// Set is the values that a secret has at present: one, or during a rotation the old and the new. Its zero value has
// none, and no other ever loses them all. It is safe for concurrent use.
type Set struct {
	fixed string
	file  *File[[]string]
}

// Fixed returns the set with one value, or if that is empty with none.
func Fixed(value string) Set { return Set{fixed: value} }

// Load returns a value's set, or else follows a file that has a value on each line. env names the value in errors.
func Load(env, value, path string, log *slog.Logger) (Set, error) {
	switch {
	case path == "":
		return Fixed(value), nil
	case value != "":
		return Set{}, fmt.Errorf("set %s or %s, not both", env, env+FileSuffix)
	}
	file, err := Follow(path, lines, log)
	if err != nil {
		return Set{}, fmt.Errorf("%s: %w", env+FileSuffix, err)
	}
	return Set{file: file}, nil
}

// FromEnv is Load for an environment variable and the one with FileSuffix.
func FromEnv(env string, log *slog.Logger) (Set, error) {
	return Load(env, os.Getenv(env), os.Getenv(env+FileSuffix), log)
}

func lines(text string) (values []string, err error) {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		// gRPC refuses to send any other, which would fail every call.
		if len(line) > maxBytes || strings.ContainsFunc(line, func(r rune) bool { return r < ' ' || r > '~' }) {
			return nil, fmt.Errorf("a secret must be printable ASCII, of at most %d bytes", maxBytes)
		}
		if line != "" {
			values = append(values, line)
		}
	}
	switch {
	case len(values) == 0:
		return nil, errors.New("the file is empty")
	case len(values) > maxValues:
		return nil, fmt.Errorf("the file has more than %d secrets", maxValues)
	}
	return values, nil
}

// Values returns the present ones, which the caller must not change.
func (s Set) Values() []string {
	switch {
	case s.file != nil:
		return s.file.Get()
	case s.fixed != "":
		return []string{s.fixed}
	}
	return nil
}

// First returns the value to present where only one can be, or "".
func (s Set) First() string {
	if values := s.Values(); len(values) > 0 {
		return values[0]
	}
	return ""
}

// Empty reports whether there is no secret.
func (s Set) Empty() bool { return s == Set{} }

// Has reports whether a text is one of the values.
func (s Set) Has(text string) bool { return Among(s.Values(), text) }

// Among reports whether a text is among values, in a time that does not depend on how near they come.
func Among(values []string, text string) bool {
	return slices.ContainsFunc(values, func(v string) bool { return subtle.ConstantTimeCompare([]byte(v), []byte(text)) == 1 })
}
