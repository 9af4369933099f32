package parse

import (
	"crypto/sha256"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

func wholeSkeleton(sql string) (*sqltext.Text, skeleton) {
	t := sqltext.Parse(sql)
	return t, skeletonOf(t, part{to: t.Len()}, false)
}

var skeletons = map[string]string{
	"SELECT  a,/* why */ `b c`\nFROM t":          "SELECT a, `b c` FROM t",
	"SELECT 1.5e3, 'secret', $$x$$, x'AB', .5a":  "SELECT 1 , '1' , '1' , x'1' , 1 a",
	"a <= {n:Map(String, UInt8)} OR b":           "a <= {p:UInt8} OR b",
	"a IN (1, -2, NULL) AND b":                   "a IN (1 ) AND b",
	"a IN ((1, 'x'), (2, 'y')) AND [[1, 2], []]": "a IN ((1 , '1' )) AND [[1 ]]",
	"a IN (1, b)": "a IN (1 , b)",
	"f(1, 2, 3) + f(1,2,3,4,5,6,7,8,9,10) + b": "f(1 , 1 , 1 ) + f(1 ) + b",
	"CAST([1, 2], 'T')":                        "CAST([1 ], '1' )",
	"INTERVAL '2 days' + date_part('day', a)":  "INTERVAL '2 days' + date_part('day', a)",
	"a IN (1, 2": "a IN (1 , 1 ",
}

func TestASkeletonHasNoLiterals(t *testing.T) {
	for sql, want := range skeletons {
		if _, s := wholeSkeleton(sql); string(s.text) != want {
			t.Errorf("%q has the skeleton %q, want %q", sql, s.text, want)
		}
	}
}

func TestALongListHasTheSkeletonOfAShortOne(t *testing.T) {
	for _, element := range []string{"12345, ", "'text', ", "(1, ['a']), "} {
		query := func(n int) string { return "SELECT 1 WHERE a IN (" + strings.Repeat(element, n) + "0) AND b IN t" }
		_, short := wholeSkeleton(query(1))
		text, long := wholeSkeleton(query(1 << 20 / len(element)))
		if long.key() != short.key() || len(long.anchors) != len(short.anchors) {
			t.Errorf("%.100q is not %q", long.text, short.text)
		}
		if got := long.place(long.tokens - 1); got != text.Len()-1 {
			t.Errorf("the last token is placed at %d of %d", got, text.Len())
		}
	}
}

// Each name of a skeleton must lead back to the same name in the statement.
func FuzzSkeletonKeepsThePlacesOfNames(f *testing.F) {
	for sql := range skeletons {
		f.Add(sql)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		text, s := wholeSkeleton(sql)
		lexed := sqltext.Parse(string(s.text))
		if lexed.Len() != s.tokens {
			return // The parser refuses it.
		}
		for i := 0; i < lexed.Len(); i++ {
			if strings.HasPrefix(lexed.Source[lexed.At(i).Start:], anyParameter) {
				i += parameterTokens - 1
			} else if token := lexed.At(i); token.IsName() && text.At(s.place(i)).Text != token.Text {
				t.Errorf("%q of %q is placed at %q", token.Text, s.text, text.At(s.place(i)).Text)
			}
		}
	})
}

func TestTheCacheKeepsTheLastUsedTreesWithinItsBytes(t *testing.T) {
	entry := &tree{nodes: 10}
	cache, key := newTreeCache(8*entry.bytes()), func(n int) shapeKey { return sha256.Sum256([]byte{byte(n)}) }
	for n := range 100 {
		cache.put(key(n), entry)
		cache.get(key(0))
	}
	cache.put(key(100), &tree{nodes: 1000})
	for n, want := range map[int]bool{0: true, 1: false, 92: false, 93: true, 99: true, 100: false} {
		if _, got := cache.get(key(n)); got != want {
			t.Errorf("tree %d is kept: %t, want %t", n, got, want)
		}
	}
}
