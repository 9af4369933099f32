package intake

import (
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// A limit may refuse a request, but must never move the start of its data: SQL taken for data is not checked.
func FuzzReadCutsAlikeUnderAnyLimit(f *testing.F) {
	for _, request := range requests {
		f.Add(strings.Replace(request, "|", "", 1), uint8(30))
	}
	f.Add("INSERT INTO t SETTINGS a = $$ VALUES (1), (2) $$ SELECT 1", uint8(40))
	f.Add("INSERT INTO t FORMAT CSVWithNames\nn", uint8(23))
	f.Fuzz(func(t *testing.T, request string, limit uint8) {
		source := strings.NewReader(request)
		sql, data, err := Read(nil, source, int(limit))
		if taken := len(request) - source.Len(); taken > int(limit)+1 {
			t.Fatalf("took %d bytes", taken)
		}
		end, _ := sqltext.DataStart(request)
		switch {
		case err != nil && (len(request) <= int(limit) || codeOf(err) != cherr.SyntaxError):
			t.Fatalf("refused with %v", err)
		case err == nil && data == nil && sql != request:
			t.Fatalf("only %q is left", sql)
		case data != nil && len(sql) != end:
			t.Fatalf("the data starts at %d, but at %d without a limit", len(sql), end)
		}
	})
}

func FuzzLongValuesHideNoCall(f *testing.F) {
	for _, values := range []string{
		"(1, 'user()')", "(user\n())", "(/* ' */ user())", "(-- '\nuser())", "(`user`())", "(\"'\", user())", "($$'$$, user())", "(‘'’, user())",
		"(1 AND database())", "((WITH .5SELECT 1))", "((WITH .5e+1SELECT 1))", "(1e--user())", "(current_user)", "((select 1))", `('\\', schema())`, "(`us\\x65r`())",
	} {
		f.Add(values)
	}
	f.Fuzz(func(t *testing.T, values string) {
		const head = "INSERT INTO t VALUES"
		values = " (0), (0), " + values + "\n"
		_, data, err := readAll(iotest.OneByteReader(strings.NewReader(head+values)), len(head)+1)
		if err != nil {
			if codeOf(err) != cherr.NotImplemented {
				t.Fatal(err)
			}
			return
		}
		if data != values {
			t.Fatalf("passed on %q", data)
		}
		for _, token := range sqltext.Lex(values) {
			if token.Is("SELECT") || token.IsName() && resolve.IsSessionFunction(token.Value()) {
				t.Fatalf("passed on %s", token.Text)
			}
		}
	})
}

// In quadratic time, each of these would take minutes.
func TestReadingTakesAnyNestingUpToTheSizeLimit(t *testing.T) {
	const limit = 2 << 20
	for _, c := range [][2]string{{"INSERT INTO t ", "(((((((("}, {"WITH ", "INSERT  "}, {"SELECT 1 SETTINGS ", "a.b."}, {"SELECT 1 ", "SETTINGS a=1,"}, {"SELECT ", "(1 SETTINGS a="}} {
		request := (c[0] + strings.Repeat(c[1], limit/len(c[1])+1))[:limit+1]
		if _, _, err := Read(nil, strings.NewReader(request), limit); codeOf(err) != cherr.SyntaxError {
			t.Errorf("%q, a byte too long: %v", c, err)
		}
		began := time.Now()
		sql, _, err := Read(nil, strings.NewReader(request[:limit]), limit)
		if err != nil || len(sql) != limit {
			t.Errorf("%q: read %d bytes (%v)", c, len(sql), err)
		}
		parse.New(sql)
		if took := time.Since(began); took > time.Minute {
			t.Errorf("%q took %v", c, took)
		}
	}
}
