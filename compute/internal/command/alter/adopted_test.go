package alter

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// adopted returns a plain table that has adopted the key k.
func adopted() *storev1.Table {
	def := metatest.Table("t", "k UInt64", "v UInt64")
	def.Buckets, def.BucketKey = 32, []string{"k"}
	return def
}

func TestAnAdoptedKeyYieldsToTheCommandsThatItWouldBlock(t *testing.T) {
	for _, c := range []struct {
		command string
		edit    func(next *storev1.Table)
		want    bool
	}{
		{"UPDATE v = k + 1 WHERE k = 1", nil, false},
		{"UPDATE v = 1, k = 2 WHERE 1", nil, true},
		{"DELETE WHERE k = 1", nil, false},
		{"DELETE WHERE _partition_id = '1'", nil, true},
		{"CLEAR COLUMN IF EXISTS k", nil, true},
		{"MATERIALIZE COLUMN k", nil, true},
		{"RENAME COLUMN k TO j", nil, true},
		{"DROP COLUMN k", nil, true},
		{"DROP COLUMN v", nil, false},
		{"DROP INDEX k", nil, false},
		{"MODIFY COLUMN `k` CODEC(ZSTD(1))", nil, false},
		{"MODIFY COLUMN `k` String", func(next *storev1.Table) { next.Columns[0].Type = "String" }, true},
		{"MODIFY COLUMN `v` String", func(next *storev1.Table) { next.Columns[1].Type = "String" }, false},
		{"MODIFY COLUMN `k` ALIAS v", func(next *storev1.Table) { next.Columns[0].DefaultKind = "ALIAS" }, true},
		{"MODIFY COLUMN `k` TTL d", func(next *storev1.Table) { next.Schema.Elements = "`k` UInt64 TTL d, `v` UInt64" }, true},
		{"MODIFY TTL d GROUP BY v", func(next *storev1.Table) { next.Schema.Ttl = "d GROUP BY v" }, true},
	} {
		old, next := adopted(), adopted()
		if c.edit != nil {
			c.edit(next)
		}
		commands := NewCommands(c.command)
		p, err := newPlan(commands, old)
		if got := commands.blockedByKey(old, next); err != nil || got != c.want || !got && p.needsNewBuckets(old, next) {
			t.Errorf("%s: blocked is %t, new buckets %t, and the error %v", c.command, got, p.needsNewBuckets(old, next), err)
		}
		old.Schema.Settings = []*storev1.Setting{{Name: "bucket_by", Value: "'k'"}}
		if commands.blockedByKey(old, next) {
			t.Errorf("%s would drop a key that the user has chosen", c.command)
		}
	}
}

func TestDeduplicateByMustCompareAnAdoptedKey(t *testing.T) {
	for options, want := range map[string]bool{
		"": false, "DEDUPLICATE": false, "DEDUPLICATE BY *": false, "DEDUPLICATE BY v, k": false,
		"DEDUPLICATE BY v": true, "DEDUPLICATE BY * EXCEPT k": true, "DEDUPLICATE BY COLUMNS('v')": true,
	} {
		if got := OptimizeBlockedByKey(adopted(), options); got != want {
			t.Errorf("%q: got %t", options, got)
		}
		if OptimizeBlockedByKey(metatest.Table("t", "k UInt64", "v UInt64"), options) {
			t.Errorf("%q is blocked without a key", options)
		}
	}
}

func TestTablesThatDifferByAnAdoptedKeyTradePartitions(t *testing.T) {
	dealt, chosen := metatest.Table("dealt", "k UInt64", "v UInt64"), proto.CloneOf(adopted())
	chosen.Schema.Settings = []*storev1.Setting{{Name: "bucket_by", Value: "'k'"}}
	for name, c := range map[string]struct {
		a, b   *storev1.Table
		format uint32
		want   bool
	}{
		"from an adopted key": {adopted(), dealt, 2, true},
		"to an adopted key":   {dealt, adopted(), 2, true},
		"beside old builds":   {dealt, adopted(), 1, false},
		"a chosen key":        {chosen, dealt, 2, false},
		"equal keys":          {chosen, adopted(), 1, true},
	} {
		if err := checkCanTrade(c.a, c.b, c.format); (err == nil) != c.want {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestARehashedCopyNoticesEarlierChangesOfItsSource(t *testing.T) {
	later := &storev1.MoveParts{TableId: "a", PartitionId: new("1"), TargetId: "b"}
	for _, c := range []struct {
		earlier *storev1.MoveParts
		want    bool
	}{
		{&storev1.MoveParts{TableId: "a", PartitionId: new("1")}, true},
		{&storev1.MoveParts{TableId: "a", PartitionId: new("2")}, false},
		{&storev1.MoveParts{TableId: "a", PartId: new(uint64(7))}, true},
		{&storev1.MoveParts{TableId: "a", PartitionId: new("1"), TargetId: "c", Keep: true}, false},
		{&storev1.MoveParts{TableId: "c", PartitionId: new("1"), TargetId: "a", Keep: true}, true},
		{&storev1.MoveParts{TableId: "b", PartitionId: new("1")}, false},
	} {
		if got := changesSource(c.earlier, later); got != c.want {
			t.Errorf("after %v: got %t", c.earlier, got)
		}
	}
}
