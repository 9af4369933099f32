package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/tidehouse/tidehouse/internal/watched"
)

const (
	streamColumns = "n UInt64, at DateTime, site UInt32, visitor UInt64, page String, millis UInt32"
	partitions    = 4
	lookEvery     = 100 * time.Millisecond
)

func message(n int) []byte {
	return fmt.Appendf(nil, `{"n":%d,"at":%d,"site":%d,"visitor":%d,"page":"/articles/%d/comments","millis":%d}`, n, 1767225600+n/1000, n*31%500, n*2654435761%1e9, n*7919%50000, n*17%3000)
}

// sighting is a table's rows at a moment.
type sighting struct {
	at   time.Time
	rows int
}

// compareKafka has each system read a backlog, and then Tidehouse a live topic at half its rate.
func compareKafka(ctx context.Context, systems []system, messages int) (string, error) {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(partitions, "backlog", "live"))
	if err != nil {
		return "", err
	}
	defer broker.Close()
	address := broker.ListenAddrs()[0]
	client, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MaxBufferedRecords(200_000))
	if err != nil {
		return "", err
	}
	defer client.Close()
	log.Print("producing")
	if produce(ctx, client, "backlog", 0, messages); client.Flush(ctx) != nil {
		return "", ctx.Err()
	}
	var rates []float64
	for i, s := range systems {
		log.Print("consuming with ", s.name)
		if err := startPipeline(ctx, s, address, "backlog", i); err != nil {
			return "", err
		}
		seen, err := watch(ctx, s, "backlog", messages)
		if err != nil {
			return "", err
		}
		// The first batch waits for the start, and the last for its flush interval.
		if len(seen) < 3 {
			return "", errors.New("too few messages to tell a rate")
		}
		first, last := seen[0], seen[len(seen)-2]
		rates = append(rates, float64(last.rows-first.rows)/last.at.Sub(first.at).Seconds())
		if _, _, err := s.query(ctx, "DROP TABLE backlog_queue, backlog_view, backlog"); err != nil {
			return "", err
		}
	}
	log.Print("following a live topic")
	delays, err := follow(ctx, systems[0], client, address, rates[0]/2)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("- A backlog of %d messages is read at %.0f a second, and by the engine's own Kafka table at %.0f: %.2f times.\n- At half that rate a message is queryable in %s.\n",
		messages, rates[0], rates[1], rates[0]/rates[1], percentiles(delays)), nil
}

// produce ignores errors, which show as rows that never arrive.
func produce(ctx context.Context, client *kgo.Client, topic string, from, to int) {
	for n := from; n < to; n++ {
		client.Produce(ctx, &kgo.Record{Topic: topic, Partition: int32(n % partitions), Value: message(n)}, nil)
	}
}

func startPipeline(ctx context.Context, s system, address, topic string, group int) error {
	for _, sql := range []string{
		"CREATE TABLE %[1]s_queue (%[2]s) ENGINE = Kafka('%[3]s', '%[1]s', '%[1]s%[4]d', 'JSONEachRow')",
		"CREATE TABLE %[1]s (%[2]s) ENGINE = MergeTree ORDER BY (site, n)",
		"CREATE MATERIALIZED VIEW %[1]s_view TO %[1]s AS SELECT * FROM %[1]s_queue",
	} {
		if _, _, err := s.query(ctx, fmt.Sprintf(sql, topic, streamColumns, address, group)); err != nil {
			return err
		}
	}
	return nil
}

func countRows(ctx context.Context, s system, table string) (int, error) {
	text, _, err := s.query(ctx, "SELECT count() FROM "+table)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(text)
}

// watch returns each change in a table's rows, until it has exactly that many.
func watch(ctx context.Context, s system, table string, want int) (seen []sighting, err error) {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	for last := 0; last != want; watched.Receive(ctx, time.After(lookEvery)) {
		rows, err := countRows(ctx, s, table)
		if err != nil || rows > want {
			return nil, fmt.Errorf("%s has %d of %d rows (%w)", s.name, rows, want, err)
		}
		if rows != last {
			seen, last = append(seen, sighting{time.Now(), rows}), rows
		}
	}
	return seen, nil
}

// follow produces at a rate, and returns for each hundredth of a second how long after it was due a query counted its messages.
func follow(ctx context.Context, s system, client *kgo.Client, address string, rate float64) (delays []time.Duration, err error) {
	const tick = 10 * time.Millisecond
	ticks, each := int(steadyFor/tick), max(1, int(rate*tick.Seconds()))
	if err := startPipeline(ctx, s, address, "live", 0); err != nil {
		return nil, err
	}
	produce(ctx, client, "live", 0, each)
	if _, err := watch(ctx, s, "live", each); err != nil {
		return nil, err
	}
	began := time.Now()
	due := func(i int) time.Time { return began.Add(time.Duration(i) * tick) }
	var g errgroup.Group
	g.Go(func() error {
		for i := 1; i < ticks && watched.Receive(ctx, time.After(time.Until(due(i)))); i++ {
			produce(ctx, client, "live", i*each, (i+1)*each)
		}
		return client.Flush(ctx)
	})
	seen, err := watch(ctx, s, "live", ticks*each)
	for i := 1; err == nil && i < ticks; i++ {
		for seen[0].rows < (i+1)*each {
			seen = seen[1:]
		}
		delays = append(delays, seen[0].at.Sub(due(i)))
	}
	return delays, errors.Join(err, g.Wait())
}
