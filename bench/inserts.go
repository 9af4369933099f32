package main

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

const (
	smallInserts = 200
	smallRows    = 1000
	// mergesEndAfter is longer than the pause after which Tidehouse tidies a partition.
	mergesEndAfter = 12 * time.Second
)

// smallInserts sends one after another. It counts every write to S3 until merges have ended, metad's too.
func (r *rig) smallInserts(ctx context.Context, rep *report) error {
	var took [2]time.Duration
	var puts [2]float64
	for i, s := range []system{r.ours, r.disk} {
		if err := s.exec(ctx, "CREATE OR REPLACE TABLE small ("+streamColumns+") ENGINE = MergeTree PARTITION BY site % 3 ORDER BY (site, n)"); err != nil {
			return err
		}
		s.s3.Reset()
		var acks []time.Duration
		for n := range smallInserts {
			var rows bytes.Buffer
			for row := range smallRows {
				rows.Write(append(message(n*smallRows+row), '\n'))
			}
			_, ack, err := s.do(ctx, testcluster.Request{SQL: "INSERT INTO small FORMAT JSONEachRow", Body: &rows})
			if err != nil {
				return err
			}
			acks = append(acks, ack)
		}
		isPut := func(req testcluster.S3Request) bool { return req.IsWrite() && !req.IsDelete() }
		took[i], puts[i] = median(acks), float64(len(settled(s.s3, isPut, mergesEndAfter)))/smallInserts
		if rows, err := countRows(ctx, s, "small"); err != nil || rows != smallInserts*smallRows {
			return fmt.Errorf("%s holds %d rows (%w)", s.name, rows, err)
		}
	}
	rep.add("Insert of 1,000 rows over 3 partitions", ratio(took[0], took[1]), timesDisk, atMost(0.75), "%s ms against %s ms", milliseconds(took[0]), milliseconds(took[1]))
	rep.add("The same, with its merges", puts[0], "PUTs", atMost(2), "the S3 disk makes %.0f", puts[1])
	return nil
}
