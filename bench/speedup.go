package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

const (
	manyNodes, pinnedNodes = 4, 2
	// smallNodeBytes gives a query 580 MiB. At scale 1, those that are to exceed it need 1 to 1.4 GB on one server.
	smallNodeBytes = 1536 << 20
	// memoryLimitExceeded is ClickHouse's error code.
	memoryLimitExceeded = 241
)

var errOutOfMemory = errors.New("out of memory")

// noSpilling makes a query fail instead of using the disk.
var noSpilling = map[string]string{
	"max_bytes_before_external_group_by": "0", "max_bytes_ratio_before_external_group_by": "0",
	"max_bytes_before_external_sort": "0", "max_bytes_ratio_before_external_sort": "0",
	"max_bytes_before_external_join": "0", "max_bytes_ratio_before_external_join": "0",
}

// comparison is tasks that run on one node and then on several.
type comparison struct {
	title string
	data  dataset
	tasks []task
	// env is for the cluster.
	env     []string
	measure func(*speedupRig, context.Context, comparison, *report) error
	// judge adds the findings of a comparison of times.
	judge func(rep *report, title string, gains []gain)
}

// comparisons returns those that have a task whose name matches --only, with just those tasks.
func comparisons(script string, opts options) ([]comparison, error) {
	wanted, err := regexp.Compile(opts.only)
	if err != nil {
		return nil, fmt.Errorf("--only: %w", err)
	}
	tasks, err := parseTasks(clickStatements)
	if err != nil {
		return nil, err
	}
	h, err := parseTPCH(script, opts.scale)
	if err != nil {
		return nil, err
	}
	named := func(prefix string) []task {
		return keeping(tasks, func(name string) bool { return strings.HasPrefix(name, prefix) })
	}
	pinned := named("kind_")
	for i, t := range pinned {
		pinned[i].name = strings.Replace(t.name, "kind_", "pinned_", 1)
	}
	clicks := dataset{"clicks", loadClicks}
	all := []comparison{
		{title: "Kinds of work", data: clicks, tasks: named("kind_"), measure: (*speedupRig).byProcessorTime, judge: judgeKinds},
		{title: "A hot key", data: clicks, tasks: named("hot_"), measure: (*speedupRig).byProcessorTime, judge: judgeHotKey},
		{title: "Two pinned nodes", data: clicks, tasks: pinned, measure: (*speedupRig).byClock, judge: judgePinned},
		{title: "TPC-H", data: dataset{"tpch", h.load}, tasks: h.tasks, measure: (*speedupRig).byProcessorTime, judge: judgeTPCH},
		{
			title: "Beyond one node's memory", data: clicks, tasks: named("memory_"), measure: (*speedupRig).byMemory,
			env: []string{fmt.Sprint("TIDEHOUSE_MEMORY_BYTES=", smallNodeBytes)},
		},
	}
	for i, c := range all {
		all[i].tasks = keeping(c.tasks, wanted.MatchString)
	}
	all = slices.DeleteFunc(all, func(c comparison) bool { return len(c.tasks) == 0 })
	if len(all) == 0 {
		return nil, fmt.Errorf("--only: no query's name matches %q", opts.only)
	}
	return all, nil
}

// measureSpeedup reports what further nodes gain over one. If a comparison fails, it reports the others before it returns the error.
func measureSpeedup(ctx context.Context, lab *testcluster.Lab, opts options, out io.Writer) error {
	script, err := os.ReadFile(tpchScript)
	if err != nil {
		return fmt.Errorf("run bench from the root of the checkout: %w", err)
	}
	chosen, err := comparisons(string(script), opts)
	if err != nil {
		return err
	}
	r, err := newSpeedupRig(lab, opts)
	if err != nil {
		return err
	}
	err = r.withCluster(ctx, nil, func() error {
		for _, c := range chosen {
			if err := r.prepare(ctx, c.data, c.tasks); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	const heading = "Several nodes against one, on %s. Scale %v; medians of %d."
	rep := &report{heading: fmt.Sprintf(heading, describeMachine(), opts.scale, opts.runs)}
	var failures []error
	for _, c := range chosen {
		log.Print("measuring: ", c.title)
		failures = append(failures, r.withCluster(ctx, c.env, func() error { return c.measure(r, ctx, c, rep) }))
		if ctx.Err() != nil {
			break
		}
	}
	for _, database := range slices.Sorted(maps.Keys(r.layouts)) {
		rep.details = append(rep.details, r.layouts[database])
	}
	_, err = io.WriteString(out, rep.markdown())
	return errors.Join(append(failures, err)...)
}

// gains measures a comparison's tasks on one node, and then on several. ready may set up the nodes of each size.
func (r *speedupRig) gains(ctx context.Context, c comparison, nodes int, ready func(system, []int) (system, error)) ([]gain, error) {
	var used [2][]usage
	for i, size := range []int{1, nodes} {
		s, pids, err := r.resize(ctx, size, c.data.database)
		if err != nil {
			return nil, err
		}
		if s, err = ready(s, pids); err != nil {
			return nil, err
		}
		if used[i], err = r.medians(ctx, c.tasks, s, pids); err != nil {
			return nil, err
		}
	}
	gains := make([]gain, len(c.tasks))
	for i, t := range c.tasks {
		gains[i] = gain{t.name, used[0][i], used[1][i]}
	}
	return gains, nil
}

// byProcessorTime compares four nodes with one. They may share cores, which the clock would hold against them.
func (r *speedupRig) byProcessorTime(ctx context.Context, c comparison, rep *report) error {
	gains, err := r.gains(ctx, c, manyNodes, func(s system, pids []int) (_ system, err error) {
		if len(pids) == manyNodes {
			r.layouts[c.data.database], err = describeTables(ctx, s)
		}
		return s, err
	})
	if err != nil {
		return err
	}
	c.judge(rep, c.title, gains)
	rep.details = append(rep.details, processorTable(c.title, gains))
	return nil
}

// byClock compares two nodes with one, each of which has one core for computed and its engine.
func (r *speedupRig) byClock(ctx context.Context, c comparison, rep *report) error {
	gains, err := r.gains(ctx, c, pinnedNodes, func(s system, pids []int) (system, error) {
		for core, pid := range pids {
			engine, err := testcluster.EnginePID(ctx, pid)
			if err != nil {
				return s, err
			}
			if err := errors.Join(pin(pid, core), pin(engine, core)); err != nil {
				return s, err
			}
		}
		// The engine counts the cores of the machine or its control group, whatever it is pinned to.
		return s.with(map[string]string{"max_threads": "1"}), nil
	})
	if err != nil {
		return err
	}
	c.judge(rep, c.title, gains)
	rep.details = append(rep.details, clockTable(c.title, gains))
	return nil
}

// byMemory runs each task once on one small node and once on four, without spilling.
func (r *speedupRig) byMemory(ctx context.Context, c comparison, rep *report) error {
	fits := make([]fit, len(c.tasks))
	for _, size := range []int{1, manyNodes} {
		s, _, err := r.resize(ctx, size, c.data.database)
		if err != nil {
			return err
		}
		for i, t := range c.tasks {
			_, err := r.check(ctx, t, s.with(noSpilling), nil)
			if err != nil && !errors.Is(err, errOutOfMemory) {
				return err
			}
			if err != nil {
				log.Print(err)
			}
			fits[i].name = t.name
			if size == 1 {
				fits[i].one = err == nil
			} else {
				fits[i].many = err == nil
			}
		}
	}
	judgeMemory(rep, c.title, fits)
	return nil
}
