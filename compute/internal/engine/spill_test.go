package engine

import (
	"context"
	"net/url"
	"testing"
	"time"
)

func TestSpillsAreMeasuredWhileAQueryRuns(t *testing.T) {
	ctx, e := start(t)
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	ended := make(chan error, 1)
	go func() {
		ended <- e.Run(ctx, Request{
			SQL: "SELECT cityHash64(number) + sleep(0.05) AS k FROM system.numbers ORDER BY k",
			Params: url.Values{
				"query_id": {"sorting"}, "readonly": {"2"}, "max_bytes_before_external_sort": {"100000"}, "max_bytes_ratio_before_external_sort": {"0"},
			},
		})
	}()
	for {
		written, err := e.SpillByQuery(ctx)
		check(t, err)
		if written["sorting"] > 0 && e.SpilledBytes() > 0 {
			return
		}
		select {
		case err := <-ended:
			t.Fatalf("the query ended with %v, having written %d bytes, of which %d were found", err, written["sorting"], e.SpilledBytes())
		case <-time.After(50 * time.Millisecond):
		}
	}
}
