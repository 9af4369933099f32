package plan

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse/parsetest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// catalog has a large table t, with views and dictionaries over it, and a SQL function twice that was defined in a version.
func catalog(functionVersion uint64) *meta.Head {
	clock := metatest.Dictionary("clock", "t", "n UInt64")
	clock.View.Query, clock.View.Dictionary = "SELECT now() AS n", &storev1.Dictionary{Declared: "LIFETIME(60)"}
	twice := &storev1.Record_Function{Function: &storev1.Function{Name: "twice", Lambda: "x -> 2 * x"}}
	head := metatest.Catalog{
		Tables: []*storev1.Table{
			metatest.Table("t", "n UInt64"), metatest.Dictionary("d", "t", "n UInt64"), clock,
			metatest.View("v", "SELECT n FROM t", "n UInt64"), metatest.View("doubled", "SELECT twice(n) AS n FROM t", "n UInt64"),
		},
		Records: []*storev1.Record{{Key: "function/twice", Version: functionVersion, Kind: twice}},
	}.Head()
	head.Table("default", "t").Buckets = table("", "", 10, 10, 10, 10, 10, 10).Buckets
	return head
}

func analyze(t *testing.T, head *meta.Head, sql string) *resolve.Query {
	t.Helper()
	s, err := resolve.New(sql, "default", url.Values{})
	if err != nil {
		t.Fatal(err)
	}
	s.Caller = auth.DefaultUser()
	resolver := &resolve.Resolver{Parser: parsetest.Parser}
	q, err := resolver.Analyze(t.Context(), s, resolver.CatalogAt(head))
	if err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return q
}

// outline lists a snapshot's tables with their shares, and its views and dictionaries.
func outline(s *clusterv1.Snapshot) string {
	var words []string
	for _, t := range s.Tables {
		words = append(words, t.Name+"("+describe(t.Shares)+")")
	}
	for _, d := range s.Derived {
		words = append(words, d.Name)
	}
	return strings.Join(words, " ")
}

func outlines(snapshots []*clusterv1.Snapshot) (list []string) {
	for _, s := range snapshots {
		list = append(list, outline(s))
	}
	return list
}

// inputsAt is onA for a version of the catalog. Its snapshots are named by their outlines.
func inputsAt(head *meta.Head) Inputs {
	in := onA()
	in.SnapshotName, in.SQLFunctions, in.Functions.Volatile = outline, head.Records, map[string]bool{"now": true}
	in.DictionarySource = func(arguments string) string { return "SOURCE(" + arguments + ")" }
	return in
}

func TestSnapshotsFollowThoseThatTheyRead(t *testing.T) {
	const split, unsplit = "t(A:03 B:14 C:25)", "t(:012345)"
	head := catalog(1)
	for sql, want := range map[string][]string{
		"SELECT 1":                      nil,
		"SELECT n FROM t":               {split, "stage"},
		"SELECT n FROM v":               {split, "stage"},
		"SELECT n FROM v FINAL":         {unsplit, "v"},
		"SELECT dictHas('d', 1)":        {unsplit, "d"},
		"SELECT dictHas('d', n) FROM t": {unsplit, "d", split, "stage"},
	} {
		if got := outlines(Make(inputsAt(head), analyze(t, head, sql)).Snapshots); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", sql, got, want)
		}
	}
}

func TestADictionaryNamesWhatItIsLoadedFrom(t *testing.T) {
	head := catalog(1)
	in, q := inputsAt(head), analyze(t, head, "SELECT dictHas('d', 1)")
	if p := Make(in, q); !slices.Equal(p.Snapshots[1].Reads, []string{"t(:012345)"}) || p.Snapshots[1].Lineage != "d" || p.Nodes() != 1 {
		t.Errorf("got %v on %d nodes", p.Snapshots[1], p.Nodes())
	}
	in.ShapeOnly = true
	if lineage := Make(in, q).Snapshots[1].Lineage; lineage != "" {
		t.Errorf("an empty dictionary would evict the loaded one of lineage %q", lineage)
	}
}

func TestADefinitionChangesOnlyWithWhatItsRowsDependOn(t *testing.T) {
	definition := func(sql string, functionVersion uint64, seconds int64) string {
		head := catalog(functionVersion)
		in := inputsAt(head)
		in.Now = time.Unix(seconds, 0)
		p := Make(in, analyze(t, head, sql))
		return fmt.Sprint(CallsSQLFunctions(p.Snapshots), p.Snapshots[len(p.Snapshots)-1].Derived[0].Definition)
	}
	for _, c := range []struct {
		sql             string
		functionVersion uint64
		seconds         int64
		changes         bool
	}{
		{"SELECT n FROM v", 2, 600, false},
		{"SELECT n FROM doubled", 1, 600, false},
		{"SELECT n FROM doubled", 2, 0, true},
		{"SELECT dictHas('d', 1)", 2, 600, false},
		{"SELECT dictHas('clock', 1)", 1, 59, false},
		{"SELECT dictHas('clock', 1)", 1, 60, true},
	} {
		before, after := definition(c.sql, 1, 0), definition(c.sql, c.functionVersion, c.seconds)
		if (before != after) != c.changes || strings.HasPrefix(after, "true") != strings.Contains(c.sql, "doubled") {
			t.Errorf("%+v: %q has become %q", c, before, after)
		}
	}
}

func TestFeedsStayOnTheNode(t *testing.T) {
	head := catalog(1)
	q := analyze(t, head, "SELECT n FROM t")
	q.Feeds = []*resolve.Query{analyze(t, head, "SELECT n FROM t")}
	p := Make(inputsAt(head), q)
	if local := outlines(p.Local); p.Nodes() != 3 || len(p.Snapshots) != 2 || !slices.Equal(local, []string{"t(:012345)"}) {
		t.Fatalf("%d nodes pin %q, and this one also %q", p.Nodes(), outlines(p.Snapshots), local)
	}
	if feed := p.Feeds[0].Current(); feed == p.Root.Current() || p.Root.UserDatabase(feed) != "default" {
		t.Errorf("the feed reads %q, which stands for %q", feed, p.Root.UserDatabase(feed))
	}
}

func TestAnIcebergTableIsSplitOnlyIfItIsLarge(t *testing.T) {
	lake := &resolve.Lake{}
	q := scan(t)
	q.Sources[0].Lake = lake
	for bytes, nodes := range map[uint64]int{1: 1, 1 << 30: 3} {
		in := onA()
		in.Lakes = map[*resolve.Lake]*clusterv1.LakeReading{lake: {Bytes: bytes}}
		if p := Make(in, q); p.Nodes() != nodes || p.Snapshots[0].Tables[0].Lake != in.Lakes[lake] {
			t.Errorf("%d bytes are read on %d nodes, want %d", bytes, p.Nodes(), nodes)
		}
	}
}
