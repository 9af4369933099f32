package spread

import (
	"net/url"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse/parsetest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve/resolvetest"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestMain(m *testing.M) { parsetest.Main(m) }

var catalog = resolvetest.Catalog{
	{Def: &storev1.Table{Database: "shop", Name: "t"}},
	{Def: &storev1.Table{Database: "shop", Name: "u"}},
	{Def: &storev1.Table{Database: "shop", Name: "keyed", BucketKey: []string{"k"}}},
}

// tryAnalyze resolves SQL in the database shop. A URL's parameters may follow it after " ?".
func tryAnalyze(t *testing.T, text string, catalog resolve.Catalog) (*resolve.Query, error) {
	sql, query := text, ""
	if at := strings.LastIndex(text, " ?"); at >= 0 && !strings.HasPrefix(text[at:], " ? ") {
		sql, query = text[:at], text[at+2:]
	}
	params, err := url.ParseQuery(query)
	if err != nil {
		return nil, err
	}
	s, err := resolve.New(sql, "shop", params)
	if err != nil {
		return nil, err
	}
	s.Caller = auth.DefaultUser()
	return (&resolve.Resolver{Parser: parsetest.Parser}).Analyze(t.Context(), s, catalog)
}

func analyze(t *testing.T, text string, catalog resolve.Catalog) *resolve.Query {
	t.Helper()
	q, err := tryAnalyze(t, text, catalog)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return q
}

// Whatever the text, judging it must not panic.
func FuzzObstacle(f *testing.F) {
	f.Add("SELECT rand(), k::Date32 FROM keyed WHERE k IN (SELECT 1 FROM t) LIMIT 1 BY k")
	f.Add("SELECT CAST(now() AS")
	f.Fuzz(func(t *testing.T, text string) {
		if q, err := tryAnalyze(t, text, catalog); err == nil {
			Obstacle(q, someFunctions)
		}
	})
}
