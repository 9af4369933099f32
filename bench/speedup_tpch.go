package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

const (
	// tpchScript has the tables and queries of TPC-H, in the form that the README beside it describes.
	tpchScript = "e2e/sql/testdata/tpch.sql"
	// tpchGenerator is where `make bench-speedup` installs the generator of TPC-H's data.
	tpchGenerator = ".tools/tpch/bin/tpchgen-cli"

	tpchTableCount, tpchQueryCount = 8, 22
	// scriptFraction is the parameter of query 11 in the script, where it suits the script's own small tables.
	scriptFraction = "* 0.01 FROM"
)

var (
	tidehouseOnly = regexp.MustCompile(`(?s)/\*<\*/.*?/\*>\*/`)
	tpchCreate    = regexp.MustCompile(`(?m)^CREATE TABLE (\w+) [^;]*`)
	tpchQuery     = regexp.MustCompile(`(?m)^-- (\d+)\. .*\n([^;]*);(?: -- (.*))?$`)
)

// tpch is the benchmark's schema and queries.
type tpch struct {
	// tables has each table's name and its CREATE TABLE.
	tables []query
	tasks  []task
}

// parseTPCH takes the queries from the script, and the tables without their bucket settings.
func parseTPCH(script string, scale float64) (tpch, error) {
	if n := strings.Count(script, scriptFraction); n != 1 {
		return tpch{}, fmt.Errorf("%s has %q %d times, want once", tpchScript, scriptFraction, n)
	}
	script = strings.Replace(script, scriptFraction, "* "+strconv.FormatFloat(0.0001/scale, 'f', -1, 64)+" FROM", 1)
	script = tidehouseOnly.ReplaceAllString(script, "")
	var h tpch
	for _, match := range tpchCreate.FindAllStringSubmatch(script, -1) {
		h.tables = append(h.tables, query{name: match[1], sql: match[0]})
	}
	for _, match := range tpchQuery.FindAllStringSubmatch(script, -1) {
		t := task{name: fmt.Sprintf("tpch_%02s", match[1]), sql: match[2], settings: map[string]string{}}
		for tag := range strings.FieldsSeq(match[3]) {
			if name, value, ok := strings.Cut(tag, "="); ok {
				t.settings[name] = value
			}
		}
		h.tasks = append(h.tasks, t)
	}
	if len(h.tables) != tpchTableCount || len(h.tasks) != tpchQueryCount {
		return tpch{}, fmt.Errorf("%s has %d tables and %d queries, want %d and %d",
			tpchScript, len(h.tables), len(h.tasks), tpchTableCount, tpchQueryCount)
	}
	return h, nil
}

// load generates the tables, and sends each to every system in one insert.
func (h tpch) load(ctx context.Context, systems []system, opts options) error {
	dir, err := os.MkdirTemp("", "tidehouse-tpch-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	generator := exec.CommandContext(ctx, tpchGenerator, "csv", "--quiet", "--scale-factor", fmt.Sprint(opts.scale), "--output-dir", dir)
	if output, err := generator.CombinedOutput(); err != nil {
		return fmt.Errorf("generate TPC-H (`make %s` installs the generator): %w\n%s", tpchGenerator, err, output)
	}
	for _, table := range h.tables {
		for _, s := range systems {
			if err := s.exec(ctx, table.sql, "SYSTEM STOP MERGES "+table.name); err != nil {
				return err
			}
			if err := insertCSV(ctx, s, table.name, filepath.Join(dir, table.name+".csv")); err != nil {
				return err
			}
		}
	}
	return nil
}

func insertCSV(ctx context.Context, s system, table, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, _, err = s.do(ctx, testcluster.Request{SQL: "INSERT INTO " + table + " FORMAT CSVWithNames", Body: file})
	return err
}
