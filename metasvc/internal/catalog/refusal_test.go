package catalog

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

var tableID, otherID = strings.Repeat("1", 32), strings.Repeat("2", 32)

type steps = []proto.Message

func send(c *Catalog, ticket *storev1.Ticket, list ...proto.Message) *clusterv1.CommitResponse {
	e := &storev1.Edit{Ticket: ticket}
	for _, m := range list {
		e.Ops = append(e.Ops, op(proto.Clone(m)))
	}
	outcomes, _ := c.Apply([]*storev1.Edit{e}, time.UnixMilli(int64(c.head.Number+1)*1000))
	return outcomes[0]
}

func ticketAt(base uint64) *storev1.Ticket { return &storev1.Ticket{Base: base, Nonce: layout.NewID()} }

// commit makes a version of each step.
func commit(t *testing.T, c *Catalog, list ...proto.Message) {
	t.Helper()
	for _, m := range list {
		if outcome := send(c, ticketAt(c.head.Number), m); outcome.GetCommitted() == 0 {
			t.Fatalf("%v: %v", m, outcome)
		}
	}
}

func partIn(bucket uint32, first, last uint64, pack string) *storev1.Part {
	return &storev1.Part{Bucket: bucket, PartitionId: "all", MinSequence: first, MaxSequence: last, Rows: 1, Location: &storev1.Location{Pack: pack}}
}

func insertOf(parts ...*storev1.Part) *storev1.AddParts {
	return &storev1.AddParts{TableId: tableID, SchemaVersion: 1, Parts: parts}
}

// filled has table default.t of version 1, with parts 1 to 3 in bucket 0 and part 4 in bucket 1, at version 2.
func filled(t *testing.T) (c *Catalog, pack string) {
	c, pack = New(), layout.PackName(ticketAt(1), 1)
	commit(t, c, &storev1.Table{Id: tableID, Database: DefaultDatabase, Name: "t", Buckets: 2},
		insertOf(partIn(0, 0, 0, pack), partIn(0, 0, 0, pack), partIn(0, 0, 0, pack), partIn(1, 0, 0, pack)))
	return c, pack
}

func TestARefusalSaysWhyChangesNothingAndEndsItsTicket(t *testing.T) {
	fresh := layout.PackName(ticketAt(100), 1)
	other := func(database, name string, buckets uint32, key ...string) *storev1.Table {
		return &storev1.Table{Id: otherID, Database: database, Name: name, Buckets: buckets, BucketKey: key}
	}
	alter := func(buckets uint32) *storev1.AlterTable {
		return &storev1.AlterTable{Table: &storev1.Table{Id: tableID, SchemaVersion: 1, Database: DefaultDatabase, Name: "t", Buckets: buckets}}
	}
	merge := func(first, last uint64) *storev1.SwapParts {
		return &storev1.SwapParts{TableId: tableID, SchemaVersion: 1, Removed: []uint64{first, last}, Added: []*storev1.Part{partIn(0, first, last, fresh)}}
	}
	begin := func(id string, def *storev1.Table) *storev1.BeginMutation {
		m := &storev1.Mutation{Id: id, Kind: storev1.MutationKind_MUTATION_KIND_MUTATE, Table: def}
		if def != nil {
			m.Kind = storev1.MutationKind_MUTATION_KIND_ALTER
		}
		return &storev1.BeginMutation{TableId: tableID, SchemaVersion: 1, Mutation: m}
	}
	update := func(state storev1.MutationState) *storev1.UpdateMutation {
		return &storev1.UpdateMutation{TableId: tableID, MutationId: "m", State: state}
	}
	var (
		insert, drop      = insertOf(partIn(0, 0, 0, fresh)), &storev1.DropTable{TableId: tableID}
		mutate, rewrite   = begin("m", nil), begin("m", other("", "", 2))
		finish            = &storev1.SwapParts{TableId: tableID, MutationId: "m", LastSeen: 4}
		closing           = update(storev1.MutationState_MUTATION_STATE_CLOSING)
		collect, snapshot = &storev1.Collect{Horizon: 2}, &storev1.NamedSnapshot{Name: "s", Version: 1}
		detach            = &storev1.MoveParts{TableId: tableID, SchemaVersion: 1, PartId: new(uint64(4)), TargetId: tableID, TargetSchemaVersion: 1, ToDetached: true}
	)
	for name, s := range map[string]struct {
		before, edit steps
		want         string
	}{
		"a database twice":                    {nil, steps{&storev1.Database{Name: DefaultDatabase}}, "DATABASE_EXISTS"},
		"drop an unknown database":            {nil, steps{&storev1.DropDatabase{Name: "d"}}, "NO_DATABASE"},
		"drop a full database if empty":       {nil, steps{&storev1.DropDatabase{Name: DefaultDatabase, IfEmpty: true}}, "NOT_EMPTY"},
		"a table in an unknown database":      {nil, steps{other("d", "u", 1)}, "NO_DATABASE"},
		"a table twice":                       {nil, steps{other(DefaultDatabase, "t", 1)}, "TABLE_EXISTS"},
		"a table without buckets":             {nil, steps{other(DefaultDatabase, "u", 0)}, "INVALID"},
		"a dropped table's id":                {steps{drop}, steps{alter(2).Table}, "INVALID"},
		"an unknown step":                     {nil, steps{&storev1.Ticket{}}, "INVALID"},
		"a late step undoes the early":        {nil, steps{insert, merge(1, 2), snapshot, drop, other(DefaultDatabase, "t", 1), drop}, "NO_TABLE"},
		"rename onto a table":                 {steps{other(DefaultDatabase, "u", 1)}, steps{&storev1.RenameTables{Renames: []*storev1.Rename{rename(alter(2).Table, other(DefaultDatabase, "u", 1))}}}, "TABLE_EXISTS"},
		"alter an altered table":              {steps{alter(2)}, steps{alter(2)}, "SCHEMA_CHANGED"},
		"alter the buckets in place":          {nil, steps{alter(3)}, "INVALID"},
		"alter during a mutation":             {steps{mutate}, steps{alter(2)}, "BUSY"},
		"insert into a dropped table":         {steps{drop}, steps{insert}, "NO_TABLE"},
		"insert into no bucket":               {nil, steps{insertOf(partIn(2, 0, 0, fresh))}, "INVALID"},
		"insert outside the layout":           {nil, steps{insertOf(partIn(0, 0, 0, "../cluster"))}, "INVALID"},
		"insert a pack that may be swept":     {steps{collect}, steps{insertOf(partIn(0, 0, 0, layout.PackName(ticketAt(1), 1)))}, "TOO_OLD"},
		"insert into a closed table":          {steps{rewrite, closing}, steps{insert}, "SCHEMA_CHANGED"},
		"insert from before a rewrite":        {steps{rewrite, finish}, steps{insert}, "SCHEMA_CHANGED"},
		"merge merged parts":                  {steps{merge(1, 2)}, steps{merge(2, 3)}, "CONFLICT"},
		"merge around a part":                 {nil, steps{merge(1, 3)}, "CONFLICT"},
		"merge under an old definition":       {steps{alter(2)}, steps{merge(1, 2)}, "SCHEMA_CHANGED"},
		"merge while stopped":                 {steps{&storev1.SetSwitch{Stopped: true}}, steps{merge(1, 2)}, "BUSY"},
		"merge a mutation's parts":            {steps{mutate}, steps{merge(1, 2)}, "BUSY"},
		"a mutation without an id":            {nil, steps{begin("", nil)}, "INVALID"},
		"a mutation during a rewrite":         {steps{rewrite}, steps{begin("n", nil)}, "BUSY"},
		"a rewrite during a mutation":         {steps{begin("n", nil)}, steps{rewrite}, "BUSY"},
		"finish out of turn":                  {steps{begin("n", nil), mutate}, steps{finish}, "CONFLICT"},
		"finish a killed mutation":            {steps{mutate, update(storev1.MutationState_MUTATION_STATE_KILLED)}, steps{finish}, "CONFLICT"},
		"finish without parts":                {steps{mutate}, steps{update(storev1.MutationState_MUTATION_STATE_DONE)}, "INVALID"},
		"close an ended mutation":             {steps{mutate, finish}, steps{closing}, "CONFLICT"},
		"a rewrite that misses an insert":     {steps{rewrite, insert}, steps{finish}, "CONFLICT"},
		"a rewrite strands a part":            {steps{begin("m", other("", "", 1))}, steps{finish}, "CONFLICT"},
		"a rewrite strands a detached part":   {steps{detach, begin("m", other("", "", 1))}, steps{&storev1.SwapParts{TableId: tableID, MutationId: "m", LastSeen: 5}}, "CONFLICT"},
		"detach twice":                        {steps{detach}, steps{detach}, "CONFLICT"},
		"move into a closed table":            {steps{rewrite, closing}, steps{detach}, "BUSY"},
		"move into other buckets":             {nil, steps{other(DefaultDatabase, "u", 2, "k"), &storev1.MoveParts{TableId: tableID, SchemaVersion: 1, TargetId: otherID}}, "INVALID"},
		"clone a collected version":           {steps{collect}, steps{other(DefaultDatabase, "u", 2), &storev1.MoveParts{TableId: tableID, At: new(uint64(1)), Keep: true, TargetId: otherID}}, "TOO_OLD"},
		"a snapshot twice":                    {steps{snapshot}, steps{snapshot}, "TABLE_EXISTS"},
		"a snapshot of a collected version":   {steps{collect}, steps{snapshot}, "TOO_OLD"},
		"a snapshot of a version yet to come": {nil, steps{&storev1.NamedSnapshot{Name: "s", Version: 3}}, "TOO_OLD"},
		"drop an unknown snapshot":            {nil, steps{&storev1.DropSnapshot{Name: "s"}}, "NO_TABLE"},
	} {
		t.Run(name, func(t *testing.T) {
			c, _ := filled(t)
			commit(t, c, s.before...)
			// The twin only revokes the ticket.
			twin, ticket := Load(stored(c)), ticketAt(c.head.Number)
			send(twin, ticket, &storev1.Revoke{})
			if got := send(c, ticket, s.edit...); got.GetRefused().GetReason().String() != "REASON_"+s.want {
				t.Fatalf("got %v, want %s", got, s.want)
			}
			if got := send(c, ticket, &storev1.Database{Name: "late"}); got.GetRefused().GetReason() != clusterv1.Reason_REASON_REVOKED {
				t.Errorf("the ticket lives on: %v", got)
			}
			if !bytes.Equal(image(c), image(twin)) {
				t.Errorf("the catalog changed:\n%v, want\n%v", c.Checkpoint(), twin.Checkpoint())
			}
		})
	}
}

func TestATicketCommitsOnceAndNotBelowTheFloor(t *testing.T) {
	c, pack := filled(t)
	used, unused, insert := ticketAt(2), ticketAt(2), insertOf(partIn(0, 0, 0, pack))
	for _, m := range (steps{insert, insert, &storev1.Revoke{}}) {
		if got := send(c, used, m); got.GetCommitted() != 3 || len(c.head.Tables[tableID].PartsAt(c.head.Number)) != 5 {
			t.Fatalf("%v: got %v at version %d", m, got, c.head.Number)
		}
	}
	send(c, nil, &storev1.Collect{Horizon: 3})
	for _, ticket := range []*storev1.Ticket{used, unused} {
		if got := send(c, ticket, insert); got.GetRefused().GetReason() != clusterv1.Reason_REASON_EXPIRED {
			t.Errorf("got %v", got)
		}
	}
	commit(t, c, insert) // The pack is below the horizon, but retained.
}

func TestBeforeDropIsTheLastVersionOrNone(t *testing.T) {
	c, _ := filled(t)
	def := c.head.Tables[tableID].Def
	commit(t, c, &storev1.AlterTable{Table: def},
		&storev1.NamedSnapshot{Name: "s", Version: 2}, &storev1.DropTable{TableId: tableID})
	if got, ok := c.head.BeforeDrop(DefaultDatabase, "t"); got != 4 || !ok {
		t.Errorf("got %d, %v; want 4", got, ok)
	}
	commit(t, c, &storev1.Collect{Horizon: 5})
	if got, ok := c.head.BeforeDrop(DefaultDatabase, "t"); ok {
		t.Errorf("got version %d, which is only a snapshot's", got)
	}
}

func TestAtFindsTheVersionOfAMoment(t *testing.T) {
	c, _ := filled(t)
	for millis, want := range map[int64]uint64{999: 0, 1000: 1, 1999: 1, 5000: 2} {
		if got, ok := c.head.At(millis); got != want || !ok {
			t.Errorf("At(%d) = %d, %v; want %d", millis, got, ok, want)
		}
	}
	commit(t, c, &storev1.Collect{Horizon: 2})
	if got, ok := c.head.At(1999); ok {
		t.Errorf("a collected moment gave version %d", got)
	}
}
