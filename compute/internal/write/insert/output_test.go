package insert

import (
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestNeedsOneWriter(t *testing.T) {
	target := metatest.Table("t", "n UInt64", "from UInt64", "r UInt32")
	target.Columns[2].DefaultKind, target.Columns[2].DefaultExpression = "DEFAULT", "rand()"
	in := insertInto(target, table("small"), table("large"), metatest.View("v", "SELECT * FROM large", "n UInt64"))
	in.Head.ByID("small").Buckets = []*clusterv1.BucketSummary{{Parts: 1, Rows: 1000, Bytes: 8000}}
	in.Head.ByID("large").Buckets = []*clusterv1.BucketSummary{{Parts: 2, Rows: 2_000_000, Bytes: 8000}}
	for _, c := range []struct {
		sql, columns string
		one          bool
	}{
		{"SELECT n, n, n FROM large", "", false},
		{"(SELECT n, n, n FROM v)", "", false},
		{"((SELECT n, n, n FROM small) UNION ALL (SELECT n, n, n FROM large))", "", false},
		{"(from, `r`) SELECT n, n FROM large", "(from, `r`)", false},
		{"(n) SELECT n FROM large", "(n)", true},
		{"(* EXCEPT r) SELECT n, n FROM large", "(* EXCEPT r)", true},
		{"SELECT n, n, n FROM large SETTINGS limit = 5", "", true},
		{"SELECT n, n, n FROM small", "", true},
		{"SELECT n, n, n FROM small SETTINGS min_insert_block_size_rows = 1000", "", false},
		{"SELECT n, n, n FROM small SETTINGS min_insert_block_size_bytes = 8000", "", false},
		{"SELECT n, n, n FROM small SETTINGS min_insert_block_size_rows = 0", "", true},
		{"SELECT n, n, n FROM small SETTINGS min_insert_block_size_rows = 0, min_insert_block_size_bytes = 0", "", false},
	} {
		s, err := resolve.New("INSERT INTO t "+c.sql, "default", nil)
		if err != nil {
			t.Fatal(err)
		}
		s.Caller = auth.DefaultUser()
		q, err := in.Analyze(t.Context(), s)
		if err != nil {
			t.Fatal(c.sql, err)
		}
		columns, _ := q.ColumnList()
		if one := needsOneWriter(q, target, withoutRand); one != c.one || columns != c.columns {
			t.Errorf("%s: got %t and the columns %q", c.sql, one, columns)
		}
	}
}

func TestOneNodeWritesForAViewWithAVaryingDictionary(t *testing.T) {
	for query, want := range map[string]bool{"SELECT n FROM u": false, "SELECT rand() AS n": true} {
		dictionary := metatest.Dictionary("d", "u", "n UInt64")
		dictionary.View.Query, dictionary.View.Dictionary = query, &storev1.Dictionary{}
		in := insertInto(table("t"), table("u"), dictionary, where("dictHas('d', n)", view("v", "t", "")))
		in.Head.ByID("u").Buckets = []*clusterv1.BucketSummary{{Parts: 2, Rows: 2_000_000, Bytes: 8000}}
		s, err := resolve.New("INSERT INTO t SELECT n FROM u", "default", nil)
		if err != nil {
			t.Fatal(err)
		}
		s.Caller = auth.DefaultUser()
		q, err := in.Analyze(t.Context(), s)
		if err != nil {
			t.Fatal(err)
		}
		q.Feeds = mustGraph(t, in).queries()
		if got := needsOneWriter(q, in.Table.Def, withoutRand); got != want {
			t.Errorf("with a dictionary of %s: got %t", query, got)
		}
	}
}

func TestSnowflakeIDsAreFoundAnywhereInAGraph(t *testing.T) {
	numbered := table("numbered")
	numbered.Columns[0].DefaultKind, numbered.Columns[0].DefaultExpression = "DEFAULT", "generateSnowflakeID()"
	for name, c := range map[string]struct {
		in   Input
		want bool
	}{
		"nowhere":          {insertInto(table("t"), view("v", "t", ""), numbered), false},
		"in the table":     {insertInto(numbered), true},
		"behind a view":    {insertInto(table("t"), view("v", "t", "numbered"), numbered), true},
		"in a view's text": {insertInto(table("t"), where("generateSnowflakeID() > n", view("v", "t", ""))), true},
	} {
		if got := mustGraph(t, c.in).makesSnowflakeIDs(c.in.Head.Records); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
