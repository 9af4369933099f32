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
)

// rowFormat, unlike Native over HTTP, keeps the newest version of an aggregate state.
const rowFormat = "RowBinary"

var (
	// asDefined are settings under which any definition that another server has accepted is accepted here too.
	asDefined = []string{
		"flatten_nested=0", "allow_experimental_codecs=1", "allow_experimental_nullable_tuple_type=1", "allow_suspicious_codecs=1",
		"allow_suspicious_fixed_string_types=1", "allow_suspicious_indices=1", "allow_suspicious_low_cardinality_types=1",
		"allow_suspicious_primary_key=1", "allow_suspicious_ttl_expressions=1", "allow_suspicious_variant_types=1", "max_query_size=16777216",
	}
	// reading are settings that give a part's rows in their stored order, whatever the user's profile says.
	reading = []string{"max_threads=1", "final=0", "limit=0", "offset=0", "optimize_use_projections=0"}
	// writing are settings that keep every row, and the order of rows with equal keys.
	writing = []string{
		"optimize_on_insert=0", "max_threads=1", "max_insert_threads=1", "insert_allow_materialized_columns=1",
		"max_partitions_per_insert_block=0",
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

// selectRows runs a query, and decodes each row into a T by the names of its columns.
// Queries select numbers as strings, which no setting of the user's profile writes differently.
func selectRows[T any](ctx context.Context, c sqlclient.Client, sql string) (all []T, err error) {
	var text bytes.Buffer
	err = with(c, reading...).With("output_format_json_array_of_rows", "0").Run(ctx, sql+" FORMAT JSONEachRow", nil, &text)
	for d := json.NewDecoder(&text); err == nil && d.More(); {
		var row T
		err = d.Decode(&row)
		all = append(all, row)
	}
	return all, err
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
	<-produced
	if err == nil {
		return errors.New("the insert ended before its rows did")
	}
	return err
}
