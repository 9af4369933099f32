package insert

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

func clientInsert(t *testing.T, sql string, params url.Values, data io.Reader) Input {
	t.Helper()
	in := insertInto(table("t"))
	s, err := resolve.New(sql, "default", params)
	if err != nil {
		t.Fatal(err)
	}
	s.Caller = in.Caller
	in.Statement, in.Rows, in.Client = s, Rows{Data: data}, &Client{Origin: scope.Origin{User: auth.Default}}
	return in
}

const plainInsert = "INSERT INTO t FORMAT CSV"

func TestOnlySmallPlainInsertsAreBatched(t *testing.T) {
	row := strings.NewReader("1\n")
	generated := clientInsert(t, plainInsert, nil, row)
	generated.Client = nil
	for name, c := range map[string]struct {
		in   Input
		want bool
	}{
		"one row":        {clientInsert(t, plainInsert, nil, row), true},
		"the most":       {clientInsert(t, plainInsert, nil, strings.NewReader(strings.Repeat("1", maxBatchedBytes))), true},
		"too much":       {clientInsert(t, plainInsert, nil, strings.NewReader(strings.Repeat("1", maxBatchedBytes+1))), false},
		"a stream":       {clientInsert(t, plainInsert, nil, io.MultiReader(row)), false},
		"no data":        {clientInsert(t, "INSERT INTO t SELECT 1", nil, nil), false},
		"input()":        {clientInsert(t, "INSERT INTO t SELECT * FROM input('n UInt64') FORMAT CSV", nil, row), false},
		"a token":        {clientInsert(t, plainInsert, url.Values{settings.DeduplicationToken: {"x"}}, row), false},
		"a limit":        {clientInsert(t, plainInsert, url.Values{"limit": {"1"}}, row), false},
		"not a client's": {generated, false},
	} {
		if got := batchableData(c.in) != nil; got != c.want {
			t.Errorf("%s: batched %v, want %v", name, got, c.want)
		}
	}
}

func TestInsertsShareABatchOnlyIfTheyAreAlike(t *testing.T) {
	otherUser, altered := clientInsert(t, plainInsert, nil, nil), clientInsert(t, plainInsert, nil, nil)
	otherUser.Client.Origin.User = "other"
	altered.Table.Def.SchemaVersion++
	base, _ := batchKey(clientInsert(t, plainInsert, nil, nil))
	for name, c := range map[string]struct {
		in   Input
		want bool
	}{
		"another format":        {clientInsert(t, "INSERT INTO t (n) FORMAT TSV", nil, nil), true},
		"its own id and label":  {clientInsert(t, plainInsert, url.Values{"query_id": {"q"}, "log_comment": {"c"}}, nil), true},
		"a setting in the URL":  {clientInsert(t, plainInsert, url.Values{"insert_deduplicate": {"0"}}, nil), false},
		"a setting in the text": {clientInsert(t, "INSERT INTO t SETTINGS insert_deduplicate = 0 FORMAT CSV", nil, nil), false},
		"another user":          {otherUser, false},
		"another definition":    {altered, false},
	} {
		if key, _ := batchKey(c.in); (key == base) != c.want {
			t.Errorf("%s: key %q beside %q, want equal %v", name, key, base, c.want)
		}
	}
}

func TestWhatEachMemberOfABatchIsTold(t *testing.T) {
	failure := func(code cherr.Code) batchOutcome { return failedBatch(cherr.New(code, "failed"), "default") }
	for name, c := range map[string]struct {
		outcome batchOutcome
		state   memberState
		want    string
	}{
		"committed":                   {batchOutcome{version: 7}, included, "version 7, 3 rows, duplicate false"},
		"a repeat":                    {batchOutcome{version: 7}, duplicate, "version 7, 0 rows, duplicate true"},
		"perhaps a repeat":            {batchOutcome{version: 7}, excluded, "alone"},
		"perhaps one member's fault":  {failure(cherr.BadArguments), included, "alone"},
		"a repeat of what was undone": {failure(cherr.BadArguments), duplicate, "alone"},
		"perhaps committed":           {failure(cherr.UnknownStatusOfInsert), included, fmt.Sprint("code ", int(cherr.UnknownStatusOfInsert))},
		"too many parts":              {failure(cherr.TooManyParts), included, fmt.Sprint("code ", int(cherr.TooManyParts))},
	} {
		result, alone, err := c.outcome.resultFor(&member{state: c.state}, engine.Summary{WrittenRows: 3}.Header())
		got := fmt.Sprintf("version %d, %d rows, duplicate %v", result.Version, engine.SummaryOf(result.Header).WrittenRows, result.Duplicate)
		if alone {
			got = "alone"
		} else if err != nil {
			got = fmt.Sprint("code ", int(codeOf(err)))
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		if err != nil && errors.Is(err, c.outcome.err) {
			t.Errorf("%s: the members share one exception, which each may change", name)
		}
	}
}
