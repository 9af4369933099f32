package main

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

//go:embed speedup.sql
var clickStatements string

// task is a statement to measure.
type task struct {
	name, sql string
	// A task that writes has both of these: before prepares each run, and check gives its answer.
	before, check string
	settings      map[string]string
}

// parseTasks reads statements as parseQueries does. Those named NAME/before and NAME/check become parts of the task NAME.
func parseTasks(text string) ([]task, error) {
	queries, err := parseQueries(text)
	if err != nil {
		return nil, err
	}
	var tasks []task
	for _, q := range queries {
		name, role, _ := strings.Cut(q.name, "/")
		if len(tasks) == 0 || tasks[len(tasks)-1].name != name {
			tasks = append(tasks, task{name: name})
		}
		switch t := &tasks[len(tasks)-1]; role {
		case "":
			t.sql = q.sql
		case "before":
			t.before = q.sql
		case "check":
			t.check = q.sql
		default:
			return nil, fmt.Errorf("query %s must end in /before or /check", q.name)
		}
	}
	for _, t := range tasks {
		if t.sql == "" || (t.before == "") != (t.check == "") {
			return nil, fmt.Errorf("%s needs a statement, and next to it both of /before and /check or neither", t.name)
		}
	}
	return tasks, nil
}

// keeping returns the tasks whose names pass a test.
func keeping(tasks []task, wanted func(name string) bool) []task {
	return slices.DeleteFunc(slices.Clone(tasks), func(t task) bool { return !wanted(t.name) })
}

// run does the task once, and returns its answer and what the statement took of the nodes with these process ids.
func (t task) run(ctx context.Context, s system, nodes []int) (answer string, used usage, err error) {
	if t.before != "" {
		if err := s.exec(ctx, t.before); err != nil {
			return "", usage{}, err
		}
	}
	start, err := quietTimes(ctx, nodes)
	if err != nil {
		return "", usage{}, err
	}
	reply, took, err := s.with(t.settings).do(ctx, testcluster.Request{SQL: t.sql})
	if reply.Code == memoryLimitExceeded {
		return "", usage{}, fmt.Errorf("%w: %w", errOutOfMemory, err)
	}
	if err != nil {
		return "", usage{}, err
	}
	end, err := quietTimes(ctx, nodes)
	if err != nil {
		return "", usage{}, err
	}
	used = usageBetween(start, end)
	used.clock, used.nodes = took, reply.Nodes()
	if t.check == "" {
		return strings.TrimSuffix(reply.Body, "\n"), used, nil
	}
	answer, _, err = s.query(ctx, t.check)
	return answer, used, err
}
