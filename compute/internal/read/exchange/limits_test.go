package exchange

import (
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

func TestPlace(t *testing.T) {
	list := []*clusterv1.Exchange{{Table: "a", EstimatedBytes: 200}, {Table: "b", EstimatedBytes: 100}, {Table: "unknown"}}
	for _, c := range []struct {
		name, limit string
		queryBytes  uint64
		spill       bool
		onDisk      []string
	}{
		{name: "no limit"},
		{name: "all fit", queryBytes: 1200},
		{name: "the sum does not fit", queryBytes: 1000, onDisk: []string{"b"}},
		{name: "the query's limit is lower", limit: "400", queryBytes: 1200, onDisk: []string{"a"}},
		{name: "the query's limit is higher", limit: "1G", queryBytes: 100, onDisk: []string{"a", "b"}},
		{name: "memory has run out", spill: true, onDisk: []string{"a", "b", "unknown"}},
	} {
		if got := Place(list, url.Values{"max_memory_usage": {c.limit}}, c.queryBytes, c.spill); !slices.Equal(got.OnDisk, c.onDisk) {
			t.Errorf("%s: %q are on disk, want %q", c.name, got.OnDisk, c.onDisk)
		}
	}
}

func TestLimitsHoldForTheWholeQuery(t *testing.T) {
	began := time.Unix(0, 0)
	a := NewAllowance(url.Values{"max_rows_to_read": {"100"}, "max_execution_time": {"10"}}, began)
	check(t, a.Spend(&clusterv1.Sent{ReadRows: 40, StoredRows: 5}, &clusterv1.Sent{ReadRows: 50, ReadBytes: 1 << 40}, nil))
	params := url.Values{}
	sql := a.Limit("SELECT (SELECT 1 SETTINGS max_rows_to_read = 3) SETTINGS max_rows_to_read = 100", params, began.Add(4*time.Second))
	if sql != "SELECT (SELECT 1 SETTINGS max_rows_to_read = 3) SETTINGS max_rows_to_read = 15" ||
		params.Encode() != "max_execution_time=6&max_rows_to_read=15" {
		t.Errorf("got %s with %s", sql, params.Encode())
	}
	check(t, a.CheckTime(began.Add(9*time.Second)))
	if err := a.CheckTime(began.Add(10 * time.Second)); !cherr.Has(err, cherr.TimeoutExceeded) {
		t.Errorf("after 10 s: %v", err)
	}
	if err := a.Spend(&clusterv1.Sent{ReadRows: 16, StoredRows: 16}); !cherr.Has(err, cherr.TooManyRows) {
		t.Errorf("after one row too many: %v", err)
	}
}
