package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// batchRows is the size of one insert.
const batchRows = 500_000

// loaded is how one system took a table.
type loaded struct {
	system string
	took   time.Duration // by the inserts alone
	parts  string        // see listParts
}

func (l loaded) partCount() int { return strings.Count(l.parts, "\n") + 1 }

// load creates the table on every system, stops merges, and sends all the same inserts, byte for byte.
func load(ctx context.Context, lab *testcluster.Lab, systems []system, w workload, rows int64) ([]loaded, error) {
	loads := make([]loaded, len(systems))
	for i, s := range systems {
		loads[i].system = s.name
		if err := s.exec(ctx, w.create(w.table), "SYSTEM STOP MERGES "+w.table); err != nil {
			return nil, err
		}
	}
	batch := filepath.Join(lab.Dir, "batch.native")
	defer os.Remove(batch)
	for from := int64(0); from < rows; from += batchRows {
		n := min(batchRows, rows-from)
		if err := generate(ctx, lab, w, from, n, batch); err != nil {
			return nil, fmt.Errorf("generate rows: %w", err)
		}
		for _, i := range turns(len(systems), int(from/batchRows)) {
			took, err := insert(ctx, systems[i], w.table, batch)
			if err != nil {
				return nil, err
			}
			loads[i].took += took
		}
		log.Printf("loaded %d of %d rows", from+n, rows)
	}
	for i, s := range systems {
		var err error
		if loads[i].parts, err = listParts(ctx, s, w.table); err != nil {
			return nil, err
		}
		if err := compareAnswers(loads[i].parts, loads[0].parts); err != nil {
			return nil, fmt.Errorf("%s holds other parts than %s: %w", s.name, systems[0].name, err)
		}
	}
	return loads, nil
}

func insert(ctx context.Context, s system, table, path string) (time.Duration, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	_, took, err := s.do(ctx, testcluster.Request{SQL: "INSERT INTO " + table + " FORMAT Native", Body: file})
	return took, err
}

// listParts returns a line for each of a table's parts, with its partition and its number of rows.
func listParts(ctx context.Context, s system, table string) (string, error) {
	parts, _, err := s.query(ctx, "SELECT partition, rows FROM system.parts WHERE active AND database = 'default' AND table = "+
		sqltext.Quote(table)+" ORDER BY partition, rows")
	return parts, err
}

// checkParts fails if a system's parts are no longer those that it loaded, as after a merge.
func checkParts(ctx context.Context, systems []system, table string, loads []loaded) error {
	for i, s := range systems {
		parts, err := listParts(ctx, s, table)
		if err != nil {
			return err
		}
		if err := compareAnswers(parts, loads[i].parts); err != nil {
			return fmt.Errorf("the parts of %s have changed: %w", s.name, err)
		}
	}
	return nil
}
