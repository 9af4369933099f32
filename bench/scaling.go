package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"strings"
	"time"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// joinSizes are the numbers of parts with which joining is timed, as the cluster grows by one node at a time up to joinNodes.
var joinSizes = []int{1000, 10_000}

const joinNodes = 8

// measureScaling reports how long a node takes to join, how fast the first queries are after that, and whether clients notice.
func measureScaling(ctx context.Context, lab *testcluster.Lab, w workload, opts options, out io.Writer) error {
	fmt.Fprintf(out, "%s\nS3 is %v away.\n", describeMachine(), s3Delay)
	for _, step := range []func() (string, error){
		func() (string, error) { return compareJoins(ctx, lab) },
		func() (string, error) {
			return withCluster(ctx, lab, splitAll, func(c *testcluster.Cluster) (string, error) { return resizeUnderLoad(ctx, c) })
		},
		func() (string, error) {
			return withCluster(ctx, lab, nil, func(c *testcluster.Cluster) (string, error) { return compareWarming(ctx, lab, c, w, opts) })
		},
	} {
		report, err := step()
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "\n%s", report)
	}
	return nil
}

var splitAll = []string{"--split-min-bytes", "0"}

// withCluster runs f on a new cluster of one node, over a distant S3.
func withCluster[T any](ctx context.Context, lab *testcluster.Lab, flags []string, f func(*testcluster.Cluster) (T, error)) (none T, err error) {
	proxy, err := distantS3(ctx, lab)
	if err != nil {
		return none, err
	}
	defer proxy.Close()
	c, err := lab.Up(ctx, testcluster.Options{Storage: &proxy.Storage, Flags: flags})
	if err != nil {
		return none, err
	}
	defer c.Close()
	return f(c)
}

func front(c *testcluster.Cluster) system { return system{name: "Tidehouse", endpoint: c.Endpoint} }

// join is one node's.
type join struct {
	buckets int
	took    time.Duration
}

func compareJoins(ctx context.Context, lab *testcluster.Lab) (string, error) {
	var rows [joinNodes - 1]string
	head, rule := "| nodes | buckets moved |", "| --- | ---: |"
	for _, parts := range joinSizes {
		log.Printf("joining at %d parts", parts)
		joins, err := withCluster(ctx, lab, splitAll, func(c *testcluster.Cluster) ([]join, error) { return timeJoins(ctx, c, parts) })
		if err != nil {
			return "", err
		}
		head, rule = fmt.Sprintf("%s %d parts |", head, parts), rule+" ---: |"
		for i, j := range joins {
			if rows[i] == "" {
				rows[i] = fmt.Sprintf("| %d to %d | %d |", i+1, i+2, j.buckets)
			}
			rows[i] += fmt.Sprintf(" %.2f s |", j.took.Seconds())
		}
	}
	return "From `scale` until the new node has answered a query that all nodes take part in:\n\n" + head + "\n" + rule + "\n" + strings.Join(rows[:], "\n") + "\n", nil
}

func timeJoins(ctx context.Context, c *testcluster.Cluster, parts int) (joins []join, err error) {
	const partitions, rowsPerPart = 100, 100
	const sql = "SELECT count(), sum(n) FROM many"
	statements := []string{"SYSTEM STOP MERGES", fmt.Sprintf("CREATE TABLE many (n UInt64, s String) ENGINE = MergeTree PARTITION BY n %% %d ORDER BY n", partitions)}
	for from := 0; from < parts*rowsPerPart; from += partitions * rowsPerPart {
		statements = append(statements, fmt.Sprintf("INSERT INTO many SELECT number, hex(number) FROM numbers(%d, %d)", from, partitions*rowsPerPart))
	}
	if err := front(c).exec(ctx, append(statements, sql)...); err != nil {
		return nil, err
	}
	if listed, err := listParts(ctx, front(c), "many"); err != nil || strings.Count(listed, "\n")+1 != parts {
		return nil, fmt.Errorf("the table does not have %d parts (%w)", parts, err)
	}
	want := fmt.Sprintf("%d\t%d\n", parts*rowsPerPart, parts*rowsPerPart*(parts*rowsPerPart-1)/2)
	for nodes := 2; nodes <= joinNodes; nodes++ {
		start := time.Now()
		status, err := c.Admin.Scale(ctx, nodes)
		if err != nil {
			return nil, err
		}
		newest := status.Nodes[nodes-1]
		reply, _, err := system{name: newest.ID, endpoint: newest.Endpoint}.do(ctx, testcluster.Request{SQL: sql})
		if err != nil {
			return nil, err
		}
		joins = append(joins, join{newest.Buckets, time.Since(start)})
		if reply.Body != want || reply.Nodes() != nodes {
			return nil, fmt.Errorf("%d of %d nodes answer %q, want %q", reply.Nodes(), nodes, reply.Body, want)
		}
	}
	return joins, nil
}
