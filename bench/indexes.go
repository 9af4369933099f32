package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// skipIndexes are those that a table of events might have: for finding a visitor, a word and a substring.
const skipIndexes = "ADD INDEX by_visitor visitor_id TYPE bloom_filter, ADD INDEX by_word title TYPE tokenbf_v1(32768, 3, 0), " +
	"ADD INDEX by_substring url TYPE ngrambf_v1(4, 32768, 3, 0)"

// ingestCase is one way to insert into Tidehouse.
type ingestCase struct {
	table, label, settings string
	indexed                bool
	took                   time.Duration
}

// compareIngest times the same inserts without skip indexes, with them, and with their building put off.
func compareIngest(ctx context.Context, lab *testcluster.Lab, s system, w workload, rows int64, out io.Writer) error {
	cases := []*ingestCase{
		{table: "inline", label: "built during the insert", indexed: true},
		{table: "deferred", label: "built afterwards", indexed: true, settings: " SETTINGS materialize_skip_indexes_on_insert = 0"},
		{table: "bare", label: "none"},
	}
	statements := []string{"SYSTEM STOP MERGES"}
	for _, c := range cases {
		if statements = append(statements, w.create(c.table)); c.indexed {
			statements = append(statements, "ALTER TABLE "+c.table+" "+skipIndexes)
		}
	}
	if err := s.exec(ctx, statements...); err != nil {
		return err
	}
	batch := filepath.Join(lab.Dir, "batch.native")
	defer os.Remove(batch)
	for from := int64(0); from < rows; from += batchRows {
		if err := generate(ctx, lab, w, from, min(batchRows, rows-from), batch); err != nil {
			return fmt.Errorf("generate rows: %w", err)
		}
		for _, i := range turns(len(cases), int(from/batchRows)) {
			took, err := insert(ctx, s, cases[i].table+cases[i].settings, batch)
			if err != nil {
				return err
			}
			cases[i].took += took
		}
	}
	report := fmt.Sprintf("%d rows. %s\n\n| skip indexes | seconds | rows a second | speed-up |\n| --- | ---: | ---: | ---: |\n", rows, describeMachine())
	for _, c := range cases {
		report += fmt.Sprintf("| %s | %.1f | %.0f | %.2f |\n", c.label, c.took.Seconds(), float64(rows)/c.took.Seconds(), cases[0].took.Seconds()/c.took.Seconds())
	}
	_, err := io.WriteString(out, report)
	return err
}
