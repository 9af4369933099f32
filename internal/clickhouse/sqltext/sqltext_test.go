package sqltext

import (
	"slices"
	"strings"
	"testing"
)

func TestLexFindsWhereTokensEnd(t *testing.T) {
	for text, want := range map[string]string{
		"a.b -- c\n/* d /* e */ f */ g # h\n// i\n#!j": "a|.|b|g",
		`'a''b\'c' "d""e" x`:                           `'a''b\'c'|"d""e"|x`,
		"$t$ a ' $u$ $t$ $x a$b":                       "$t$ a ' $u$ $t$|$x|a$b",
		"$$a$'$a$ b":                                   "$|$a$'$a$|b",
		"(.5FROM t.1e--'\n1_e--'":                      "(|.5|FROM|t|.|1e|1_e",
		"$$;$$;$a$":                                    "$$;$$|;|$a$",
		"1.5e-3 t.1.2 0x1F 1st 1_000":                  "1.5e-3|t|.|1|.|2|0x1F|1st|1_000",
		"‘a'b’\u00a0“c”":                               "‘a'b’|“c”",
		"x = .5, f(x).1":                               "x|=|.5|,|f|(|x|)|.|1",
		"a 'b":                                         "a|'b",
	} {
		var got []string
		for _, tok := range Lex(text) {
			got = append(got, tok.Text)
		}
		if g := strings.Join(got, "|"); g != want {
			t.Errorf("Lex(%q) = %s, want %s", text, g, want)
		}
	}
}

func TestValueUndoesEscapes(t *testing.T) {
	for text, want := range map[string]string{
		`'a''b'`: "a'b", `'\x41\n\d'`: "A\n\\d", "`a\\`b`": "a`b", "$q$a\\n$q$": `a\n`, "“é”": "é",
	} {
		if got := Lex(text)[0].Value(); got != want {
			t.Errorf("value of %s = %q, want %q", text, got, want)
		}
	}
}

func TestIsRead(t *testing.T) {
	for text, want := range map[string]bool{
		"/* x */ (select 1)": true, "WITH 1 AS x SELECT x": true, "WITH 1 AS x INSERT INTO t SELECT x": false,
		"INSERT INTO t SELECT 1": false, "-- select\nDROP TABLE t": false, "": false,
	} {
		if got := IsRead([]byte(text)); got != want {
			t.Errorf("IsRead(%q) = %v, want %v", text, got, want)
		}
	}
}

func TestSplitIgnoresQuotedSemicolons(t *testing.T) {
	got, rest := Split("SELECT ';' ;; -- x;\nSELECT 2; SELECT 'a;")
	if want := []string{"SELECT ';'", "SELECT 2"}; !slices.Equal(got, want) || rest != "SELECT 'a;" {
		t.Errorf("got %q and rest %q, want %q", got, rest, want)
	}
}

func FuzzLexAndQuote(f *testing.F) {
	for _, s := range []string{"a'b\\", "`\x00", "$a$ $a$", "/* 1e", "0x", "‘", `'\x4'`} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		at := 0
		for _, tok := range Lex(s) {
			if tok.Start < at || tok.Text == "" || s[tok.Start:tok.Stop()] != tok.Text {
				t.Fatalf("token %+v does not stand in %q after %d", tok, s, at)
			}
			at = tok.Stop()
			tok.Value()
		}
		for _, quoted := range []string{Quote(s), Name(s)} {
			if got := Lex(quoted); len(got) != 1 || got[0].Value() != s {
				t.Fatalf("%q quoted as %s reads back as %+v", s, quoted, got)
			}
		}
	})
}
