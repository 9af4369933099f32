package systables

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/peers"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse/parsetest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/net/secret"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestMain(m *testing.M) { parsetest.Main(m) }

// Each of these databases has a table of every kind. The user ann may read the first, may only know of the second, and has no grant
// on the third.
var fixtureDatabases = []string{"readable", "listed", "private"}

// The temporary databases of ann's session, and of another.
const ownTemporary, otherTemporary = model.TemporaryPrefix + "own", model.TemporaryPrefix + "other"

// fakeMetad gives each table one active and one detached part, and a merge.
type fakeMetad struct {
	clusterv1.UnimplementedMetaServiceServer
}

func (fakeMetad) Tail(context.Context, *clusterv1.TailRequest) (*clusterv1.TailResponse, error) {
	parts := []*storev1.Part{
		{Id: 1, Rows: 11, Bytes: 12, MinSequence: 13, MaxSequence: 14, Level: 15, Location: &storev1.Location{Pack: "p"}},
		{Id: 2, Detached: true, Location: &storev1.Location{Pack: "p"}},
	}
	return &clusterv1.TailResponse{Buckets: map[uint32]*clusterv1.BucketTail{0: {Added: parts}}}, nil
}

func (fakeMetad) Merges(context.Context, *clusterv1.MergesRequest) (*clusterv1.MergesResponse, error) {
	reply := &clusterv1.MergesResponse{}
	for _, database := range fixtureDatabases {
		reply.Merges = append(reply.Merges, &clusterv1.Merge{TableId: database + ".t", Parts: []string{"p"}, Rows: 21, Bytes: 22})
	}
	return reply, nil
}

// fakeNode is the only node. It has a statement of ann's and one of bob's, and reads each Kafka table.
type fakeNode struct{ peers.Local }

func (fakeNode) Queries(_ context.Context, req *clusterv1.QueriesRequest) (*clusterv1.QueriesResponse, error) {
	reply := &clusterv1.QueriesResponse{}
	for _, user := range []string{"ann", "bob"} {
		if req.User == "" || req.User == user {
			reply.Queries = append(reply.Queries, &clusterv1.Query{
				Id: user, User: user, Text: "SELECT 1", Ended: req.Ended, Nodes: 1, ReadRows: 31, ReadBytes: 32, ResultRows: 33,
			})
		}
	}
	return reply, nil
}

func (fakeNode) History(context.Context, *clusterv1.HistoryRequest) (*clusterv1.HistoryResponse, error) {
	return &clusterv1.HistoryResponse{Samples: []*clusterv1.Sample{{Node: "node", Millis: 1000}}}, nil
}

func (fakeNode) Consumers(context.Context, *clusterv1.ConsumersRequest) (*clusterv1.ConsumersResponse, error) {
	reply := &clusterv1.ConsumersResponse{}
	for _, database := range fixtureDatabases {
		reply.List = append(reply.List,
			&clusterv1.Consumption{TableId: database + ".queue", Node: "node", Topic: "topic", Event: "POLL", Next: 40, End: 45},
			&clusterv1.Consumption{TableId: database + ".queue", Node: "other", Event: "EXCEPTION", Error: "no broker"})
	}
	return reply, nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func dialFakeMetad(t *testing.T) *meta.Client {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := rpc.NewServer(secret.Fixed(""))
	clusterv1.RegisterMetaServiceServer(server, fakeMetad{})
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(ln) })
	t.Cleanup(serving.Wait)
	t.Cleanup(server.Stop)
	c, err := meta.Dial([]string{ln.Addr().String()}, secret.Fixed(""), nil, nil, &seal.Format{})
	must(t, err)
	t.Cleanup(c.Close)
	c.Placement.Set(&storev1.Placement{Members: []*storev1.Member{{Id: "node", State: storev1.MemberState_MEMBER_STATE_READY}}})
	return c
}

func grant(p auth.Privilege, database, table string) *storev1.Grant {
	return &storev1.Grant{Database: database, Table: table, Privileges: uint64(p)}
}

// fixtureHead returns a catalog that gives every system table rows. ann has more grants besides those of fixtureDatabases.
func fixtureHead(more []*storev1.Grant) *meta.Head {
	c := metatest.Catalog{
		Tables:    []*storev1.Table{metatest.Table(ownTemporary+".own", "n UInt8"), metatest.Table(otherTemporary+".private", "n UInt8")},
		Snapshots: []*storev1.NamedSnapshot{{Name: "s", Version: 1}},
	}
	grants := append([]*storev1.Grant{grant(auth.Select, "readable", ""), grant(auth.Show, "listed", "")}, more...)
	for _, a := range []*storev1.Account{{Name: "ann", Grants: grants}, {Name: "bob"}, {Name: "role", Role: true}} {
		c.Records = append(c.Records, &storev1.Record{Kind: &storev1.Record_Account{Account: a}})
	}
	stored := []string{ownTemporary + ".own"}
	for _, database := range fixtureDatabases {
		t := metatest.Table(database+".t", "n UInt8")
		t.Schema.Elements += ", INDEX i n TYPE minmax GRANULARITY 1"
		stored = append(stored, t.Id)
		c.Tables = append(c.Tables, t,
			metatest.Kafka(database+".queue", "n UInt8"), metatest.Iceberg(database+".lake", "n UInt8"),
			metatest.MaterializedView(database+".feed", database+".queue", "readable.t", "n UInt8"),
			metatest.Dictionary(database+".names", "readable.t", "n UInt8"))
		publication := &storev1.Publication{Name: database, Source: metatest.Ref(t.Id)}
		c.Records = append(c.Records, &storev1.Record{Kind: &storev1.Record_Publication{Publication: publication}})
	}
	c.Tables = append(c.Tables, metatest.MaterializedView("private.spy", "readable.t", "private.t", "n UInt8"))
	head := c.Head()
	for _, id := range stored {
		t := head.ByID(id)
		t.Buckets = []*clusterv1.BucketSummary{{Version: 1, Parts: 1, Rows: 11, Bytes: 12}}
		t.State = &storev1.TableState{Mutations: []*storev1.Mutation{{Id: "m", Description: "DELETE WHERE n = 1"}}}
	}
	return head
}

func requestOf(t *testing.T, user string, more ...*storev1.Grant) request {
	head, client, resolver := fixtureHead(more), dialFakeMetad(t), &resolve.Resolver{Parser: parsetest.Parser}
	caller, err := auth.UserAt(head, user)
	must(t, err)
	caller.Temporary = ownTemporary
	cfg := Config{Node: "node", Meta: client, Peers: &peers.Cluster{Node: "node", Local: fakeNode{}, Meta: client}, Resolver: resolver}
	return request{Maker: &Maker{Config: cfg}, Head: head, Catalog: resolver.CatalogAt(head), Caller: caller}
}

// row has the JSON that the engine is sent for each column, by the column's name.
type row map[string]string

// rowsOf returns a table's rows. It fails the test if one has too few or too many values, or one that is not of its column's type.
func rowsOf(t *testing.T, r request, name string) (rows []row) {
	t.Helper()
	table := tables()[name]
	given := slices.DeleteFunc(table.parse(), func(c column) bool { return c.kind == "DEFAULT" || c.kind == "ALIAS" })
	must(t, table.rows(t.Context(), r, func(values ...any) {
		if len(values) != len(given) {
			t.Fatalf("system.%s has a row of %d values for %d columns", name, len(values), len(given))
		}
		next := row{}
		for i, c := range given {
			text, err := json.Marshal(values[i])
			must(t, err)
			if !isOfType(string(text), c.typeName) {
				t.Errorf("system.%s has %s in the column %s %s", name, text, c.name, c.typeName)
			}
			next[c.name] = string(text)
		}
		rows = append(rows, next)
	}))
	return rows
}

func isOfType(value, typeName string) bool {
	base, nullable := strings.CutPrefix(typeName, "Nullable(")
	array := strings.HasPrefix(base, "Array(")
	textual := base == "String" || base == "UUID" || strings.HasPrefix(base, "Enum")
	switch value[0] {
	case 'n':
		return nullable || array
	case '[':
		return array
	case '"':
		return textual
	case 't', 'f':
		return base == "UInt8"
	}
	return !array && !textual
}

// distinct returns the values of a column of strings, sorted and joined by commas.
func distinct(rows []row, column string) string {
	var values []string
	for _, r := range rows {
		values = append(values, strings.Trim(r[column], `"`))
	}
	slices.Sort(values)
	return strings.Join(slices.Compact(values), ",")
}

func TestEveryTablesRowsMatchItsColumns(t *testing.T) {
	r := requestOf(t, auth.Default)
	for name, table := range tables() {
		if table.rows != nil && len(rowsOf(t, r, name)) == 0 {
			t.Errorf("the fixture gives system.%s no row to check", name)
		}
	}
}

func TestNeighboursOfOneTypeAreInTheirOwnColumns(t *testing.T) {
	r := requestOf(t, auth.Default)
	for name, want := range map[string]row{
		"parts":        {"rows": "11", "bytes_on_disk": "12", "min_block_number": "13", "max_block_number": "14", "level": "15"},
		"tables":       {"name": `"t"`, "parts": "1", "total_rows": "11", "total_bytes": "12"},
		"merges":       {"total_rows": "21", "total_size_bytes_compressed": "22"},
		"query_log":    {"read_rows": "31", "read_bytes": "32", "result_rows": "33"},
		"kafka_tables": {"next_offset": "40", "end_offset": "45", "lag": "5"},
	} {
		rows := rowsOf(t, r, name)
		matches := func(got row) bool {
			for column, value := range want {
				if got[column] != value {
					return false
				}
			}
			return true
		}
		if !slices.ContainsFunc(rows, matches) {
			t.Errorf("system.%s has no row with %v: %v", name, want, rows)
		}
	}
}

func TestDefinitionsTakeAnyGrantAndStatisticsTakeSelect(t *testing.T) {
	r := requestOf(t, "ann")
	for name, want := range map[string]string{
		// The empty name is that of the session's own temporary table.
		"tables": ",listed,readable,system", "columns": ",listed,readable,system",
		"data_skipping_indices": "listed,readable", "dictionaries": "listed,readable",
		"parts": "readable", "detached_parts": "readable", "merges": "readable", "mutations": "readable", "publications": "readable",
		"kafka_tables": "readable", "kafka_log": "readable", "iceberg_tables": "readable",
	} {
		if got := distinct(rowsOf(t, r, name), "database"); got != want {
			t.Errorf("system.%s lists the databases %q, want %q", name, got, want)
		}
	}
}

func TestNoTableNamesWhatTheUserHasNoGrantOn(t *testing.T) {
	ann, admin := requestOf(t, "ann", grant(auth.Select, model.SystemDatabase, "node_history")), requestOf(t, auth.Default)
	namesIt := func(r request, name string) bool { return strings.Contains(fmt.Sprint(rowsOf(t, r, name)), "private") }
	for name, table := range tables() {
		if table.rows != nil && namesIt(ann, name) {
			t.Errorf("system.%s names a private table or database: %v", name, rowsOf(t, ann, name))
		}
	}
	for _, name := range []string{"databases", "tables", "lineage"} {
		if !namesIt(admin, name) {
			t.Errorf("system.%s does not name the private database even to the default user", name)
		}
	}
}

func TestOthersStatementsAndAccountsTakeAGrant(t *testing.T) {
	onSystem := func(table string) *storev1.Grant { return grant(auth.Select, model.SystemDatabase, table) }
	for name, c := range map[string]struct {
		grant                        *storev1.Grant
		running, ended, users, roles string
	}{
		"another table": {onSystem("parts"), "ann", "ann", "ann", ""},
		"processes":     {onSystem("processes"), "ann,bob", "ann", "ann", ""},
		"query_log":     {onSystem("query_log"), "ann", "ann,bob", "ann", ""},
		"KILL QUERY":    {grant(auth.KillQuery, "", ""), "ann,bob", "ann", "ann", ""},
		"management":    {grant(auth.Manage, "", ""), "ann", "ann", "ann,bob,default", "role"},
	} {
		r := requestOf(t, "ann", c.grant)
		got := []string{
			distinct(rowsOf(t, r, "processes"), "user"), distinct(rowsOf(t, r, "query_log"), "user"),
			distinct(rowsOf(t, r, "users"), "name"), distinct(rowsOf(t, r, "roles"), "name"),
		}
		if want := []string{c.running, c.ended, c.users, c.roles}; !slices.Equal(got, want) {
			t.Errorf("with a grant of %s: got %q, want %q", name, got, want)
		}
	}
}

func TestWithoutAGrantHistoryIsRefusedAndTheDoctorSaysSo(t *testing.T) {
	r := requestOf(t, "ann")
	err := nodeHistory(t.Context(), r, func(values ...any) { t.Errorf("got the row %v", values) })
	if !cherr.Has(err, cherr.AccessDenied) {
		t.Errorf("got %v, want a refusal", err)
	}
	if causes := distinct(rowsOf(t, r, "doctor"), "cause"); !strings.Contains(causes, "no_grant") {
		t.Errorf("the doctor found only %q", causes)
	}
}
