package insert

import (
	"slices"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestInsertIsDelayedAndThenRefusedAsPartsPileUp(t *testing.T) {
	tight := func() *storev1.Table {
		return withSetting(withSetting(table("t"), "parts_to_delay_insert", "10"), "parts_to_throw_insert", "20")
	}
	for name, c := range map[string]struct {
		def   *storev1.Table
		asked settings.Values
		parts uint64
		delay time.Duration
		code  cherr.Code
	}{
		"below the defaults":     {def: table("t"), parts: 999},
		"at the default refusal": {def: table("t"), parts: 3000, code: cherr.TooManyParts},
		"the first delay":        {def: tight(), parts: 10, delay: 100 * time.Millisecond},
		"the last delay":         {def: tight(), parts: 19, delay: time.Second},
		"a longer delay":         {def: withSetting(tight(), "max_delay_to_insert", "4"), parts: 14, delay: 2 * time.Second},
		"refused":                {def: tight(), parts: 20, code: cherr.TooManyParts},
		"the statement's limit":  {def: tight(), asked: settings.Values{"parts_to_throw_insert": "5"}, parts: 5, code: cherr.TooManyParts},
		"0 is no limit":          {def: withSetting(table("t"), "parts_to_delay_insert", "0"), parts: 2999},
	} {
		if delay, err := partLimitsOf(c.def, c.asked).delay(c.parts); delay != c.delay || codeOf(err) != c.code {
			t.Errorf("%s: got %v and %v, want %v and code %d", name, delay, err, c.delay, c.code)
		}
	}
}

func TestTotalOfPartsCountsAKeyedTablesBucketsOnce(t *testing.T) {
	def := withSetting(table("t"), "max_parts_in_total", "10")
	def.Buckets = 4
	if limits := partLimitsOf(def, nil); limits.checkTotal(9) != nil || codeOf(limits.checkTotal(10)) != cherr.TooManyParts {
		t.Error("a table without a bucket key is not refused at exactly 10 parts")
	}
	def.BucketKey = []string{"n"}
	if limits := partLimitsOf(def, nil); limits.checkTotal(39) != nil || codeOf(limits.checkTotal(40)) != cherr.TooManyParts {
		t.Error("a table that splits each insert four ways is not refused at exactly 40 parts")
	}
}

func TestPartsAreListedOnlyForCrowdedBuckets(t *testing.T) {
	buckets := []*clusterv1.BucketSummary{{Index: 0, Parts: 999}, {Index: 1, Parts: 1000}}
	if got := partLimitsOf(table("t"), nil).crowded(buckets); !slices.Equal(got, buckets[1:]) {
		t.Errorf("got %v, want only bucket 1", got)
	}
}
