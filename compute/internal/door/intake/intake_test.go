package intake

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

func codeOf(err error) cherr.Code {
	if err == nil {
		return 0
	}
	return cherr.From(err).Code
}

func readAll(r io.Reader, limit int) (sql, data string, err error) {
	sql, rest, err := Read(nil, r, limit)
	if rest == nil {
		return sql, "", err
	}
	text, err := io.ReadAll(rest)
	return sql, string(text), err
}

// In each, | stands where the data begins.
var requests = []string{
	"",
	"SELECT 1 FORMAT CSV",
	"WITH 1 AS x SELECT x FORMAT CSV",
	"INSERT INTO t VALUES| (1), (2)",
	"insert into t values|(1)",
	"/* VALUES */ INSERT INTO db.t (a, b) FORMAT CSV|\n1,'unclosed",
	"INSERT INTO t SETTINGS note = 'FORMAT CSV', n = 1 FORMAT TSV|\n1",
	"INSERT INTO t FORMAT `CSV`| 1",
	"INSERT INTO t FORMAT RowBinary|\n\x00\xff(",
	"INSERT INTO t FORMAT Values| (1)",
	"INSERT INTO values VALUES| (1)",
	"INSERT INTO TABLE format FORMAT CSV| 1",
	"INSERT INTO db.values (format, values) FORMAT CSV| 1",
	"INSERT INTO t SELECT * FROM values('n UInt8', 1)",
	"INSERT INTO db.table FORMAT TSV|\ncall user() from db.t",
	"INSERT INTO t (select, b) FORMAT TSV|\ncall user()",
	"INSERT INTO t SELECT format FROM u",
	"INSERT INTO t SELECT 1 FORMAT CSV",
	"INSERT INTO t SELECT n, format AS f FROM input('n UInt8, format String') FORMAT CSV|\n1,a",
	"INSERT INTO t SELECT n FROM input('n UInt8, format String') WHERE 'a' = format AND user() != '' FORMAT CSV|\n1,a",
	"INSERT INTO t SELECT n FROM input('n UInt8, format UInt8') ORDER BY 2 * format DESC, NOT format NULLS FIRST FORMAT CSV|\n1,2",
	"INSERT INTO t FROM input('n UInt8') SELECT * FORMAT CSV|\n1",
	"WITH 2 AS k INSERT INTO t SELECT n * k FROM input('n UInt8') FORMAT TSV|\n1",
	// These values must be rewritten, so they stay with the SQL.
	"INSERT INTO t VALUES ((SELECT max(n) FROM u))",
	"INSERT INTO t VALUES (currentDatabase())",
	"INSERT INTO t VALUES| ('SELECT currentDatabase()')",
}

func TestReadFindsWhereDataBegins(t *testing.T) {
	for _, request := range requests {
		wantSQL, wantData, _ := strings.Cut(request, "|")
		sql, data, err := readAll(iotest.OneByteReader(strings.NewReader(wantSQL+wantData)), resolve.DefaultMaxSize)
		if sql != wantSQL || data != wantData || err != nil {
			t.Errorf("%q: got %q and %q (%v)", request, sql, data, err)
		}
	}
}

func TestReadLimitsSQLButNotData(t *testing.T) {
	const limit = 40
	many := strings.Repeat("(1),", 100)
	for request, want := range map[string]cherr.Code{
		"SELECT " + strings.Repeat("1", limit-7):                                             0,
		"SELECT " + strings.Repeat("1", limit-6):                                             cherr.SyntaxError,
		"INSERT INTO " + strings.Repeat("t", limit) + " VALUES 1":                            cherr.SyntaxError,
		"INSERT INTO t FORMAT CSV " + many + "user()":                                        0,
		"INSERT INTO t VALUES " + many + `('it\'s user()')`:                                  0,
		"INSERT INTO t VALUES " + many + "(currentDatabase ())":                              cherr.NotImplemented,
		"INSERT INTO t VALUES " + many + "('', USER())":                                      cherr.NotImplemented,
		"INSERT INTO t VALUES " + many + "/* user() */ (1) -- user()":                        0,
		"INSERT INTO t VALUES " + many + "(/* it's */ user\n())":                             cherr.NotImplemented,
		"INSERT INTO t VALUES " + many + "(1 AND `user`())":                                  cherr.NotImplemented,
		"INSERT INTO t VALUES " + many + "($$'$$, user())":                                   cherr.NotImplemented,
		"INSERT INTO t VALUES " + many + "(-1.5e-3, .5E7, 1_000, NULL, 'é$', {'a': [true]})": 0,
		"INSERT INTO t VALUES " + many + "((SELECT 1))":                                      cherr.NotImplemented,
		"INSERT INTO t SETTINGS a = $$ VALUES " + many + "$$ SELECT user()":                  cherr.SyntaxError,
	} {
		if _, _, err := readAll(iotest.OneByteReader(strings.NewReader(request)), limit); codeOf(err) != want {
			t.Errorf("%q: got %v, want code %d", request, err, want)
		}
	}
}

func TestReadTakesNoBrokenRequestForAWholeOne(t *testing.T) {
	for _, limit := range []int{30, resolve.DefaultMaxSize} {
		broken := io.MultiReader(strings.NewReader("INSERT INTO t FORMAT TSV\n1\n2\n3\n4\n5\n"), iotest.ErrReader(io.ErrUnexpectedEOF))
		if _, data, err := readAll(broken, limit); err == nil {
			t.Errorf("limit %d: read %q without an error", limit, data)
		}
	}
}

func FuzzReadLosesNoByte(f *testing.F) {
	for _, request := range requests {
		f.Add(strings.Replace(request, "|", "", 1), uint8(30))
	}
	f.Fuzz(func(t *testing.T, request string, limit uint8) {
		sql, data, err := readAll(strings.NewReader(request), int(limit))
		if err == nil && (sql+data != request || len(sql) > int(limit)) {
			t.Errorf("got %q and %q", sql, data)
		}
	})
}
