package resolve

import (
	"strings"
	"testing"
)

func fileInsert(t *testing.T, sql string) *FileInsert {
	t.Helper()
	s, err := New("INSERT INTO t "+strings.ReplaceAll(sql, "$S", "s3('http://h/b/*', 'key', 'secret', CSV, 'n UInt8')"), "default", nil)
	if err != nil {
		t.Fatal(err)
	}
	return s.FileInsert()
}

func TestFileInsertIsOnlyRowWise(t *testing.T) {
	for _, sql := range []string{
		"VALUES (1)", "SELECT * FROM s3('http://h/b/one.csv')", "SELECT * FROM s3('http://h/b/*.zip :: *.csv')",
		"SELECT * FROM url('http://h/*')", "SELECT DISTINCT n FROM $S", "SELECT TOP 1 n FROM $S",
		"SELECT n FROM $S LIMIT 1", "SELECT n FROM $S WHERE n LIMIT 1 BY n", "SELECT n FROM $S WHERE n GROUP BY n", "SELECT n FROM $S, u", "SELECT n FROM $S AS a JOIN u USING n",
		"SELECT n FROM $S WHERE n UNION ALL SELECT 1", "SELECT n FROM $S SETTINGS max_threads = 1 UNION ALL SELECT 1", "SELECT 1 UNION ALL SELECT n FROM $S",
		"SELECT n FROM $S WHERE n IN (SELECT 1)", "SELECT * APPLY sum FROM $S", "SELECT rank() OVER () FROM $S", "WITH sum(n) AS s SELECT s FROM $S",
		"SELECT n FROM $S SETTINGS limit = 1", "SETTINGS offset = 1 SELECT n FROM $S", "SELECT `neighbor`(n, 1) FROM $S", "(SELECT n FROM $S)",
		"SELECT n, CURRENT_TIMESTAMP FROM $S", "SELECT n FROM $S WHERE day < today",
	} {
		if fileInsert(t, sql) != nil {
			t.Errorf("%s would be spread", sql)
		}
	}
}

func TestFileInsertIsRewritten(t *testing.T) {
	f := fileInsert(t, "(n) SELECT abs(n) FROM $S AS s WHERE n = 1 OR (sum(n) = 2) -- remark\nSETTINGS max_threads = 1;")
	for got, want := range map[string]string{
		strings.Join(f.Functions, " "): "abs sum",
		f.Listing([]string{"CSV"}):     "SELECT _path, ifNull(_size, 0) AS bytes FROM s3('http://h/b/*', 'key', 'secret', 'One') ORDER BY _path",
		f.Between("a", "b'"): "INSERT INTO t (n) SELECT abs(n) FROM s3('http://h/b/*', 'key', 'secret', CSV, 'n UInt8') AS s WHERE ifNull(toString(_path), '') >= 'a' " +
			"AND ifNull(toString(_path), '') < 'b\\'' AND (n = 1 OR (sum(n) = 2)\n) SETTINGS max_threads = 1;",
	} {
		if got != want {
			t.Errorf("\n got: %s\nwant: %s", got, want)
		}
	}
}
