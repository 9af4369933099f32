package resolve

import (
	"testing"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func withDefault(kind, declared string) *storev1.Table {
	return &storev1.Table{
		Schema:  &storev1.Schema{Elements: "`s` String, `INDEX` String " + kind + " " + declared + ", INDEX i s TYPE minmax GRANULARITY 1"},
		Columns: []*storev1.Column{{Name: "s", Type: "String"}, {Name: "INDEX", Type: "String", DefaultKind: kind, DefaultExpression: "'[HIDDEN]'"}},
	}
}

func TestDefaultsComeFromTheDefinitionItself(t *testing.T) {
	for _, c := range []struct{ kind, expression, rest string }{
		{"DEFAULT", "hex(HMAC('sha256', s, 'k, TTL'))", ""},
		{"MATERIALIZED", "encrypt('aes-128-ecb', s, 'key')", " COMMENT 'c' CODEC(ZSTD(1))"},
		{"ALIAS", "TTL", " COMMENT 'DEFAULT'"},
		{"DEFAULT", "COMMENT AND TTL", " TTL d + 1"},
		{"DEFAULT", "CODEC + t.TTL", " STATISTICS(uniq)"},
		{"DEFAULT", "s IS NULL", " TTL d"},
		{"DEFAULT", "[1, 2]", " SETTINGS (min_compress_block_size = 1)"},
	} {
		if got := Defaults(withDefault(c.kind, c.expression+c.rest)); got[0] != "" || got[1] != c.expression {
			t.Errorf("%v: got %q", c, got)
		}
	}
	if got := Defaults(withDefault("EPHEMERAL", "COMMENT 'c'"))[1]; got != "defaultValueOfTypeName('String')" {
		t.Errorf("EPHEMERAL alone: got %q", got)
	}
}

func TestColumnsThatDifferOnlyInAKeyAreNotTheSame(t *testing.T) {
	one := withDefault("DEFAULT", "HMAC('md5', s, 'a')")
	if SameColumns(one, withDefault("DEFAULT", "HMAC('md5', s, 'b')")) || !SameColumns(one, withDefault("DEFAULT", "HMAC('md5', s, 'a') COMMENT 'c'")) {
		t.Error("the keys do not decide")
	}
}

func TestAnAliasWithAnotherKeyHasChanged(t *testing.T) {
	then := withDefault("ALIAS", "HMAC('md5', s, 'a')")
	for _, c := range []struct {
		kind, declared string
		same           bool
	}{
		{"ALIAS", "HMAC('md5', s, 'a') COMMENT 'c'", true},
		{"ALIAS", "HMAC('md5', s, 'b')", false},
		{"DEFAULT", "HMAC('md5', s, 'a')", false},
	} {
		if now := withDefault(c.kind, c.declared); sameAliases(then, now) != c.same || sameAliases(now, then) != c.same {
			t.Errorf("%v does not hold", c)
		}
	}
}
