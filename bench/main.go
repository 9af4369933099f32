// Command bench measures Tidehouse beside the same engine on a local disk and on its own S3 disk, and prints a Markdown
// report. It fails if any answers differ. It needs Linux and minio. Run it from the checkout:
//
//	go run ./bench [--rows N] [--runs N] [--works REGEXP] [--only REGEXP] [--chart FILE]
//
// With --indexes it times inserts with and without skip indexes instead, with --streams Kafka and single rows, and
// with --elastic scaling. This compares several nodes with one, and needs no minio:
//
//	go run ./bench --speedup [--scale N] [--runs N] [--only REGEXP] [--keep FOLDER]
//
// TIDEHOUSE_BINARY names a tidehouse to measure instead of building one.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

type options struct {
	rows                               int64
	runs                               int
	scale                              float64
	only, works, chart, keep           string
	indexes, streams, elastic, speedup bool
}

func main() {
	var opts options
	flag.Int64Var(&opts.rows, "rows", 10_000_000, "the `number` of rows in the table")
	flag.IntVar(&opts.runs, "runs", 7, "the `number` of timed runs of each query on each system")
	flag.StringVar(&opts.works, "works", "", "measure only the works whose names match this `regexp`: "+workNames())
	flag.StringVar(&opts.chart, "chart", "", "also draw the ratios into this SVG `file`")
	flag.StringVar(&opts.only, "only", "", "run only the queries whose names match this `regexp`")
	flag.BoolVar(&opts.indexes, "indexes", false, "time inserts with and without skip indexes, instead of queries")
	flag.BoolVar(&opts.streams, "streams", false, "time ingestion from Kafka and by single rows, instead of queries")
	flag.BoolVar(&opts.elastic, "elastic", false, "time scaling, and the queries after it")
	flag.BoolVar(&opts.speedup, "speedup", false, "compare several nodes with one")
	flag.Float64Var(&opts.scale, "scale", 1, "with --speedup, multiply the size of all tables by this `number`")
	flag.StringVar(&opts.keep, "keep", "", "with --speedup, keep the loaded tables in this `folder` for the next run")
	flag.Parse()
	if flag.NArg() > 0 || opts.rows < 1 || opts.runs < 1 || !(opts.scale > 0) {
		fmt.Fprintln(os.Stderr, "bench takes only flags, and their numbers must be above 0")
		flag.Usage()
		os.Exit(2)
	}
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, opts, os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// run writes the report to out, and its progress to the log.
func run(ctx context.Context, opts options, out io.Writer) (err error) {
	w, err := events()
	if err != nil {
		return err
	}
	if !opts.speedup { // That has queries of its own.
		if w.queries, err = matching(w.queries, opts.only); err != nil {
			return err
		}
	}
	log.Print("building and starting")
	lab, err := testcluster.NewLab(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lab.Close()) }()
	switch {
	case opts.speedup:
		return measureSpeedup(ctx, lab, opts, out)
	case opts.streams:
		return compareStreams(ctx, lab, int(opts.rows), out)
	case opts.elastic:
		return measureScaling(ctx, lab, w, opts, out)
	case opts.indexes:
		cluster, err := lab.Up(ctx, testcluster.Options{})
		if err != nil {
			return err
		}
		return compareIngest(ctx, lab, front(cluster), w, opts.rows, out)
	}
	return measureTargets(ctx, lab, w, opts, out)
}
