// Package migrate moves tables between a stock ClickHouse server's part folders and a cluster. A stock engine of
// its own reads or writes the parts, and the rows travel by SQL, so the cluster's grants and checks hold.
package migrate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// Job is what an import and an export both need.
type Job struct {
	Cluster sqlclient.Client
	// Table is [database.]name, as in SQL.
	Table string
	// Library is the path of the engine's.
	Library string
	// Out gets the progress.
	Out io.Writer
}

// rowFormat, unlike Native over HTTP, keeps the newest version of an aggregate state.
const rowFormat = "RowBinary"

var (
	// asDefined lets a definition stand that another server has accepted under its author's settings.
	asDefined = []string{
		"flatten_nested=0", "allow_experimental_codecs=1", "allow_experimental_nullable_tuple_type=1", "allow_suspicious_codecs=1",
		"allow_suspicious_fixed_string_types=1", "allow_suspicious_indices=1", "allow_suspicious_low_cardinality_types=1",
		"allow_suspicious_primary_key=1", "allow_suspicious_ttl_expressions=1", "allow_suspicious_variant_types=1", "max_query_size=16777216",
	}
	// reading gives a part's rows as they lie, whatever the user's profile says.
	reading = []string{"max_threads=1", "final=0", "limit=0", "offset=0", "optimize_use_projections=0"}
	// writing keeps every row, and the order of those with equal keys.
	writing = []string{
		"optimize_on_insert=0", "max_threads=1", "max_insert_threads=1", "insert_allow_materialized_columns=1", "max_partitions_per_insert_block=0",
		"format_binary_max_string_size=0", "format_binary_max_array_size=0",
	}
)

func with(c sqlclient.Client, settings ...string) sqlclient.Client {
	for _, s := range settings {
		name, value, _ := strings.Cut(s, "=")
		c = c.With(name, value)
	}
	return c
}

func exec(ctx context.Context, c sqlclient.Client, statements ...string) error {
	for _, sql := range statements {
		if err := c.Run(ctx, sql, nil, io.Discard); err != nil {
			return err
		}
	}
	return nil
}

// rows runs a query whose columns are all strings.
func rows(ctx context.Context, c sqlclient.Client, sql string) (all [][]string, err error) {
	var text bytes.Buffer
	err = with(c, reading...).Run(ctx, sql+" FORMAT JSONCompactEachRow", nil, &text)
	for d := json.NewDecoder(&text); err == nil && d.More(); {
		var row []string
		err = d.Decode(&row)
		all = append(all, row)
	}
	return all, err
}

// table names a table on some server.
type table struct{ database, name string }

func (t table) String() string { return sqltext.Name(t.database, t.name) }

// condition finds the table's rows in a system table.
func (t table) condition() string {
	return "database = " + sqltext.Quote(t.database) + " AND table = " + sqltext.Quote(t.name)
}

func (j Job) table(ctx context.Context) (t table, err error) {
	current, err := j.Cluster.Value(ctx, "SELECT currentDatabase()")
	if err != nil {
		return t, err
	}
	c, ok := sqltext.NewCursor(j.Table), false
	if t.database, t.name, ok = c.TableName(current); !ok || c.Rest() != "" {
		return t, fmt.Errorf("--table takes [database.]name, with back quotes where SQL needs them, not %q", j.Table)
	}
	return t, nil
}

// description is a table as the cluster lists it. The id is empty if there is none.
type description struct {
	id, statement, comment string
	rows                   uint64
}

func describe(ctx context.Context, c sqlclient.Client, t table) (description, error) {
	found, err := rows(ctx, c, "SELECT toString(uuid), create_table_query, comment, toString(ifNull(total_rows, 0)) FROM system.tables WHERE "+t.condition())
	if err != nil || len(found) == 0 {
		return description{}, err
	}
	return description{found[0][0], found[0][1], found[0][2], number(found[0][3])}, nil
}

func (d description) definition(t table) (definition, error) {
	def, err := parseDefinition(d.statement)
	if err != nil {
		return def, fmt.Errorf("table %s: %w", t, err)
	}
	return def, nil
}

type column struct{ name, kind string }

func (c column) String() string { return sqltext.Name(c.name) + " " + c.kind }

func storedColumns(ctx context.Context, c sqlclient.Client, t table) (columns []column, err error) {
	found, err := rows(ctx, c, "SELECT name, type FROM system.columns WHERE "+t.condition()+" AND default_kind NOT IN ('ALIAS', 'EPHEMERAL') ORDER BY position")
	for _, row := range found {
		columns = append(columns, column{row[0], row[1]})
	}
	return columns, err
}

func nameList(columns []column) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = sqltext.Name(c.name)
	}
	return strings.Join(names, ", ")
}

// insert gives a table the rows that produce writes. If that fails, the request breaks off.
func insert(ctx context.Context, to sqlclient.Client, t table, columns []column, produce func(context.Context, io.Writer) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r, w := io.Pipe()
	produced := make(chan error, 1)
	go func() {
		err := produce(ctx, w)
		produced <- err
		w.CloseWithError(err)
	}()
	err := with(to, writing...).Run(ctx, fmt.Sprintf("INSERT INTO %s (%s) FORMAT %s", t, nameList(columns), rowFormat), r, io.Discard)
	select {
	case first := <-produced:
		if first != nil {
			return first
		}
		return err
	default:
	}
	cancel()
	r.Close()
	if <-produced; err == nil {
		return errors.New("the insert ended before its rows did")
	}
	return err
}
