package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"regexp"
	"strings"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// work is one measurement, which adds to a report.
type work struct {
	name string
	// table says that it needs the workload's table.
	table   bool
	measure func(*rig, context.Context, *report) error
}

// works are in the order in which they run. Those on three nodes come late, since they move buckets.
var works = []work{
	{"load", true, (*rig).bulkLoad},
	{"cold", true, (*rig).coldQueries},
	{"warm", true, (*rig).warmQueries},
	{"lookup", true, (*rig).lookups},
	{"rollup", true, (*rig).rollup},
	{"fresh", false, (*rig).firstQueries},
	{"insert", false, (*rig).smallInserts},
	{"three", true, (*rig).threeNodes},
	{"memory", false, (*rig).memory},
	{"metad", false, (*rig).metad},
}

func workNames() string {
	var names []string
	for _, w := range works {
		names = append(names, w.name)
	}
	return strings.Join(names, ", ")
}

// measureTargets runs the works, and reports each figure beside its target.
func measureTargets(ctx context.Context, lab *testcluster.Lab, w workload, opts options, out io.Writer) error {
	r := &rig{options: opts, workload: w, lab: lab}
	defer r.close()
	if err := r.start(ctx); err != nil {
		return err
	}
	return r.run(ctx, out)
}

func (r *rig) run(ctx context.Context, out io.Writer) error {
	wanted, err := regexp.Compile(r.works)
	if err != nil {
		return fmt.Errorf("--works: %w", err)
	}
	engine, err := agreed(ctx, r.all(), "SELECT version()")
	if err != nil {
		return err
	}
	rep := &report{heading: fmt.Sprintf("ClickHouse %s on %s. %d rows; S3 is %v away.", engine, describeMachine(), r.rows, s3Delay)}
	for _, w := range works {
		if !wanted.MatchString(w.name) {
			continue
		}
		if log.Print("measuring ", w.name); w.table {
			err = r.needTable(ctx)
		}
		if err == nil {
			err = w.measure(r, ctx, rep)
		}
		if err == nil && w.table {
			err = checkParts(ctx, r.all(), r.table, r.loads)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
	}
	if len(rep.findings) == 0 {
		return fmt.Errorf("--works: none of %s matches %q", workNames(), r.works)
	}
	if _, err := io.WriteString(out, rep.markdown()); err != nil || r.chart == "" {
		return err
	}
	return os.WriteFile(r.chart, []byte(chart(rep.findings)), 0o644) //nolint:gosec // It is for the manual.
}
