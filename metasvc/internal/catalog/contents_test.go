package catalog

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// useOf is the step of inserts that are each known by a number.
func useOf(table string, window, seconds uint32, partitions string, inserts ...int) *storev1.UseContent {
	c := &storev1.Content{Partitions: strings.Fields(partitions), Seconds: seconds}
	for _, n := range inserts {
		c.Hashes = fmt.Appendf(c.Hashes, "%*d", model.ContentHashBytes, n)
	}
	return &storev1.UseContent{Tables: []*storev1.TableContent{{TableId: table, Content: c, Window: window}}}
}

// wantRepeats commits a step, unless it is refused for the inserts and partitions in want. Each call takes a second.
func wantRepeats(t *testing.T, c *Catalog, use *storev1.UseContent, want string) {
	t.Helper()
	var got []string
	outcome := send(c, ticketAt(c.head.Number), use)
	for _, r := range outcome.GetRefused().GetRepeats() {
		got = append(got, fmt.Sprint(strings.Fields(string(r.Content.Hashes)), r.Content.Partitions))
	}
	if strings.Join(got, " ") != want || want == "" && outcome.GetCommitted() == 0 {
		t.Errorf("got %v from %v, want %s", got, outcome, want)
	}
}

func TestATableRemembersItsLatestInsertsByPartition(t *testing.T) {
	c, _ := filled(t)
	wantRepeats(t, c, useOf(tableID, 3, 0, "a b", 1, 2), "")
	published := c.Publish()
	wantRepeats(t, c, useOf(tableID, 3, 0, "b c", 2, 3), "[2] [b]")
	wantRepeats(t, c, useOf(tableID, 3, 0, "c", 3, 4), "") // The refusal has left no trace of 3.
	wantRepeats(t, c, useOf(tableID, 3, 0, "a b c", 1, 2, 4), "[2] [a b] [4] [c]")
	commit(t, c, &storev1.MoveParts{TableId: tableID, SchemaVersion: 1, PartitionId: new("a")})
	c = Load(c.Checkpoint(), nil)
	wantRepeats(t, c, useOf(tableID, 3, 0, "a b", 2), "[2] [b]")
	wantRepeats(t, c, useOf(tableID, 3, 0, "a", 2), "")
	commit(t, c, &storev1.MoveParts{TableId: tableID, SchemaVersion: 1})
	if c.head.contentItems != 0 {
		t.Errorf("an emptied table leaves %d items", c.head.contentItems)
	}
	if was := published.Tables[tableID].contents.list; len(was) != 1 || insertsIn(was[0]) != 2 || len(was[0].Partitions) != 2 {
		t.Errorf("a published version has changed to %v", was)
	}
}

func TestInsertsAreForgottenInTimeAndWithTheirTable(t *testing.T) {
	c, _ := filled(t)
	for _, want := range []string{"", "[1] [a]", ""} {
		wantRepeats(t, c, useOf(tableID, 10, 2, "a", 1), want)
	}
	commit(t, c, &storev1.Collect{}, &storev1.Collect{})
	if c.head.contentItems != 0 {
		t.Errorf("an idle table keeps %d items", c.head.contentItems)
	}
	commit(t, c, useOf(tableID, 10, 0, "a", 1), &storev1.DropTable{TableId: tableID})
	if c.head.contentItems != 0 || c.head.Tables[tableID].contents.list != nil {
		t.Errorf("a dropped table keeps %d items", c.head.contentItems)
	}
}

func TestWhatTablesRememberIsBounded(t *testing.T) {
	c, _ := filled(t)
	commit(t, c, useOf(tableID, 10, 0, "a", 1))
	many := make([]int, maxTableItems+10)
	for i := range many {
		many[i] = i
	}
	var id string
	for i := range maxClusterItems/maxTableItems + 2 {
		id = fmt.Sprintf("%032d", i)
		commit(t, c, &storev1.Table{Id: id, Database: DefaultDatabase, Name: id, Buckets: 1}, useOf(id, 1<<30, 0, "a", many...))
		if own, all := c.head.Tables[id].contents.items, c.head.contentItems; own > maxTableItems || all > maxClusterItems {
			t.Fatalf("a table has %d items, and all have %d", own, all)
		}
	}
	wantRepeats(t, c, useOf(tableID, 10, 0, "a", 1), "[1] [a]")
	wantRepeats(t, c, useOf(id, 1<<30, 0, "a", 0, maxTableItems), fmt.Sprintf("[%d] [a]", maxTableItems))
}

func BenchmarkUseContentInAFullWindow(b *testing.B) {
	const window = 10_000
	c := New()
	send(c, nil, &storev1.Table{Id: tableID, Database: DefaultDatabase, Name: "t", Buckets: 1})
	n := 0
	insert := func() {
		n++
		c.Apply([]*storev1.Edit{{Ops: []*storev1.Op{op(useOf(tableID, window, 0, "all", n))}}}, time.Time{})
	}
	for range window {
		insert()
	}
	for b.Loop() {
		insert()
	}
}
