package sqltext

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

var (
	stringEscaper = strings.NewReplacer(`\`, `\\`, `'`, `\'`)
	nameEscaper   = strings.NewReplacer(`\`, `\\`, "`", "\\`")
)

// Quote returns a string literal whose value is s.
func Quote(s string) string { return "'" + stringEscaper.Replace(s) + "'" }

// Escape makes formatted SQL valid UTF-8, as stored text must be. Other bytes can stand only between quotes.
func Escape(sql string) string {
	var b strings.Builder
	for len(sql) > 0 {
		r, n := utf8.DecodeRuneInString(sql)
		if r == utf8.RuneError && n == 1 {
			fmt.Fprintf(&b, `\x%02X`, sql[0])
		} else {
			b.WriteString(sql[:n])
		}
		sql = sql[n:]
	}
	return b.String()
}

// Name returns the quoted, dot-separated identifier with these components.
func Name(components ...string) string {
	quoted := make([]string, len(components))
	for i, c := range components {
		quoted[i] = "`" + nameEscaper.Replace(c) + "`"
	}
	return strings.Join(quoted, ".")
}

// unescape reads the inside of a quoted token as the engine does.
func unescape(s string, quote byte) string {
	const letters, codes = "abefnrtv0", "\a\b\x1b\f\n\r\t\v\x00"
	var b strings.Builder
	for i := 0; i < len(s); i++ {
		c := s[i]
		if c == quote {
			i++ // Inside a token, quotes come in pairs.
		} else if c == '\\' {
			i++
			c = s[i]
			switch letter := strings.IndexByte(letters, c); {
			case letter >= 0:
				c = codes[letter]
			case c == 'N':
				continue
			case c == 'x' && i+2 < len(s) && isHex(s[i+1]) && isHex(s[i+2]):
				n, _ := strconv.ParseUint(s[i+1:i+3], 16, 8)
				c = byte(n)
				i += 2
			case c >= ' ' && strings.IndexByte("\\'\"`/=", c) < 0:
				b.WriteByte('\\') // An unknown escape keeps its backslash, for the sake of patterns.
			}
		}
		b.WriteByte(c)
	}
	return b.String()
}

// BareName is Name for people to read: it leaves out quotes that a plain word does not need.
func BareName(name string) string {
	if name != "" && !isDigit(name[0]) && span(name, 0, isWord) == len(name) {
		return name
	}
	return Name(name)
}

// Literal is Quote, except that a whole number stays as it is.
func Literal(value string) string {
	if value != "" && span(value, 0, isDigit) == len(value) {
		return value
	}
	return Quote(value)
}
