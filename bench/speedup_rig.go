package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/plainengine"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// defaultSplitBytes is the default of --split-min-bytes. It is scaled with the data, so that a small run is spread as a full one.
const defaultSplitBytes = 64 << 20

// dataset is the tables of one database. load finds that database current and empty, and leaves its merges stopped.
type dataset struct {
	database string
	load     func(context.Context, []system, options) error
}

// speedupRig is one cluster that is resized, and a stock server with the same data. Both keep their state in dir.
type speedupRig struct {
	options
	lab     *testcluster.Lab
	dir     string
	cluster *testcluster.Cluster
	// answers are the stock server's, by statement.
	answers map[string]string
	// layouts are the results of describeTables on four nodes, by database.
	layouts map[string]string
}

func newSpeedupRig(lab *testcluster.Lab, opts options) (_ *speedupRig, err error) {
	r := &speedupRig{options: opts, lab: lab, answers: map[string]string{}, layouts: map[string]string{}}
	if r.dir, err = filepath.Abs(cmp.Or(opts.keep, lab.Dir)); err != nil {
		return nil, err
	}
	var flags []string
	if opts.scale != 1 {
		flags = []string{"--split-min-bytes", fmt.Sprint(int64(defaultSplitBytes * opts.scale))}
	}
	if r.cluster, err = lab.NewCluster(testcluster.Options{Flags: flags}); err != nil {
		return nil, err
	}
	r.cluster.Dir = filepath.Join(r.dir, "cluster")
	return r, nil
}

// withCluster starts the cluster with one node and these variables, and stops it after f.
func (r *speedupRig) withCluster(ctx context.Context, env []string, f func() error) error {
	r.cluster.Options.Env = env
	if err := r.cluster.Start(ctx); err != nil {
		return err
	}
	return errors.Join(f(), r.cluster.Stop(ctx))
}

// resize returns the first node's own port, and the process id of each node.
func (r *speedupRig) resize(ctx context.Context, nodes int, database string) (first system, pids []int, _ error) {
	status, err := r.cluster.Admin.Scale(ctx, nodes)
	if err != nil {
		return system{}, nil, err
	}
	for _, n := range status.Nodes {
		pids = append(pids, n.PID)
	}
	if len(pids) != nodes {
		return system{}, nil, fmt.Errorf("the cluster has %d nodes, want %d", len(pids), nodes)
	}
	return system{name: fmt.Sprintf("Tidehouse on %d", nodes), endpoint: status.Nodes[0].In(database)}, pids, nil
}

// prepare loads a dataset unless it is there, and asks the stock server for the tasks' answers. That server then stops,
// and so takes no part in what is measured.
func (r *speedupRig) prepare(ctx context.Context, data dataset, tasks []task) error {
	dir := filepath.Join(r.dir, "stock")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	_ = os.Remove(filepath.Join(dir, "ports")) // An earlier engine's would be taken for this one's.
	engine, err := plainengine.Start(ctx, r.lab.Library, dir, "")
	if err != nil {
		return err
	}
	defer engine.Stop()
	stock := system{name: "the stock server", endpoint: testcluster.Endpoint{Addr: engine.HTTP}}
	if err := stock.exec(ctx, "SYSTEM STOP MERGES"); err != nil { // It holds for the tables that exist.
		return err
	}
	if err := r.need(ctx, data, stock); err != nil {
		return fmt.Errorf("load %s: %w", data.database, err)
	}
	stock.endpoint.Database = data.database
	for _, t := range tasks {
		if _, known := r.answers[t.sql]; known {
			continue
		}
		answer, _, err := t.run(ctx, stock, nil)
		if err != nil {
			return fmt.Errorf("%s: %w", t.name, err)
		}
		if answer == "" {
			log.Printf("%s finds no rows", t.name)
		}
		r.answers[t.sql] = answer
	}
	return nil
}

// need loads a dataset, unless a file says that this has been done to the end, and at this scale.
func (r *speedupRig) need(ctx context.Context, data dataset, stock system) error {
	marker, scale := filepath.Join(r.dir, data.database+".scale"), fmt.Sprintln(r.scale)
	if loaded, err := os.ReadFile(marker); err == nil {
		if string(loaded) != scale {
			return fmt.Errorf("%s has it at scale %s", r.dir, strings.TrimSpace(string(loaded)))
		}
		return nil
	}
	log.Print("loading ", data.database)
	systems := []system{front(r.cluster), stock}
	for i, s := range systems {
		if err := s.exec(ctx, "DROP DATABASE IF EXISTS "+data.database+" SYNC", "CREATE DATABASE "+data.database); err != nil {
			return err
		}
		systems[i].endpoint.Database = data.database
	}
	if err := systems[0].exec(ctx, "SYSTEM STOP MERGES"); err != nil { // Here it holds for later tables too.
		return err
	}
	if err := data.load(ctx, systems, r.options); err != nil {
		return err
	}
	return os.WriteFile(marker, []byte(scale), 0o600)
}

// check runs a task, and fails unless its answer is the stock server's.
func (r *speedupRig) check(ctx context.Context, t task, s system, pids []int) (usage, error) {
	answer, used, err := t.run(ctx, s, pids)
	if err != nil {
		return usage{}, fmt.Errorf("%s: %w", t.name, err)
	}
	if err := compareAnswers(answer, r.answers[t.sql]); err != nil {
		return usage{}, fmt.Errorf("%s: %s differs from the stock server: %w", t.name, s.name, err)
	}
	return used, nil
}

// medians returns what each task takes, after one round that warms the caches. Each round runs all tasks, so that a slow
// spell of the machine touches few runs of any one.
func (r *speedupRig) medians(ctx context.Context, tasks []task, s system, pids []int) ([]usage, error) {
	runs := make([][]usage, len(tasks))
	for round := range 1 + r.runs {
		log.Printf("%s, round %d of %d", s.name, round+1, 1+r.runs)
		var failures []error
		for i, t := range tasks {
			used, err := r.check(ctx, t, s, pids)
			if ctx.Err() != nil {
				return nil, ctx.Err()
			}
			failures = append(failures, err)
			runs[i] = append(runs[i], used)
		}
		if err := errors.Join(failures...); err != nil {
			return nil, err
		}
	}
	medians := make([]usage, len(tasks))
	for i := range tasks {
		medians[i] = medianUsage(runs[i][1:])
	}
	return medians, nil
}

// describeTables returns a table of how a database lies on the nodes. A node's share of the rows bounds what a scan can gain.
func describeTables(ctx context.Context, s system) (string, error) {
	rows, _, err := s.query(ctx, `
		SELECT concat('`+"`', table, '`"+`'), sum(node_rows), round(sum(bytes) / 1048576), sum(parts), sum(buckets),
			concat(round(100 * max(node_rows) / sum(node_rows)), '%')
		FROM (
			SELECT table, sum(rows) AS node_rows, sum(bytes_on_disk) AS bytes, count() AS parts, uniqExact(bucket) AS buckets
			FROM system.parts WHERE active AND database = `+sqltext.Quote(s.endpoint.Database)+` GROUP BY table, node)
		GROUP BY table ORDER BY table FORMAT TSVRaw`)
	var b strings.Builder
	writeHeader(&b, s.endpoint.Database, "rows", "MiB", "parts", "buckets", "rows on the fullest node")
	for row := range strings.SplitSeq(rows, "\n") {
		writeRow(&b, strings.Split(row, "\t")...)
	}
	return b.String(), err
}
