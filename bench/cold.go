package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// maxColdRuns keeps the benchmark short. A cold run varies little, since it mostly waits.
const maxColdRuns = 3

// emptying leaves a table attached, and nothing of its files in any cache.
var emptying = []string{
	"SYSTEM UNLOAD PRIMARY KEY", "SYSTEM DROP PRIMARY INDEX CACHE", "SYSTEM DROP MARK CACHE", "SYSTEM DROP INDEX MARK CACHE",
	"SYSTEM DROP UNCOMPRESSED CACHE", "SYSTEM DROP QUERY CONDITION CACHE", "SYSTEM DROP FILESYSTEM CACHE",
}

// coldRuns are one query's on one system.
type coldRuns struct {
	times       []time.Duration
	gets, bytes int64
}

func (r *rig) coldQueries(ctx context.Context, rep *report) error {
	systems, runs := []system{r.ours, r.disk}, min(r.runs, maxColdRuns)
	if err := r.ours.exec(ctx, "SELECT count() FROM "+r.table); err != nil { // It attaches the table.
		return err
	}
	var timings []timing
	var gets, bytes [2]int64
	var b strings.Builder
	writeHeader(&b, "cold", "Tidehouse, ms", "S3 disk, ms", "Tidehouse, GETs", "S3 disk, GETs")
	for n, q := range r.queries {
		log.Print("cold ", q.name)
		want, _, err := r.local.query(ctx, q.sql)
		var seen [2]coldRuns
		for round := range runs {
			for _, i := range turns(2, n+round) {
				err = errors.Join(err, seen[i].add(ctx, systems[i], q.sql, want))
			}
		}
		if err != nil {
			return fmt.Errorf("query %s: %w", q.name, err)
		}
		t := timing{q.name, []time.Duration{median(seen[0].times), median(seen[1].times)}}
		for i := range seen {
			seen[i].gets /= int64(runs)
			gets[i], bytes[i] = gets[i]+seen[i].gets, bytes[i]+seen[i].bytes/int64(runs)
		}
		timings = append(timings, t)
		writeRow(&b, "`"+q.name+"`", milliseconds(t.medians[0]), milliseconds(t.medians[1]), fmt.Sprint(seen[0].gets), fmt.Sprint(seen[1].gets))
	}
	rep.add("Cold queries, time", overall(timings, 0, 1), timesDisk, atMost(0.5), "every cache is emptied before each query")
	rep.add("Cold queries, GETs", float64(gets[0])/float64(gets[1]), timesDisk, atMost(1.0/3),
		"%d against %d, of %d MiB against %d", gets[0], gets[1], bytes[0]>>20, bytes[1]>>20)
	rep.details = append(rep.details, b.String())
	return nil
}

func (c *coldRuns) add(ctx context.Context, s system, sql, want string) error {
	if err := s.exec(ctx, emptying...); err != nil {
		return err
	}
	s.s3.Reset()
	answer, took, err := s.query(ctx, sql)
	if err != nil {
		return err
	}
	c.times = append(c.times, took)
	for _, get := range settled(s.s3, testcluster.Reads(""), 5*s3Delay) { // What was read ahead in vain counts too.
		c.gets, c.bytes = c.gets+1, c.bytes+get.Fetched
	}
	return compareAnswers(answer, want)
}

// settled returns the requests that match, once no more have come for a while.
func settled(s3 *testcluster.Proxy, match func(testcluster.S3Request) bool, quiet time.Duration) []testcluster.S3Request {
	for {
		before := len(s3.Requests(match))
		time.Sleep(quiet)
		if requests := s3.Requests(match); len(requests) == before {
			return requests
		}
	}
}
