package shell

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/retry"
	"github.com/tidehouse/tidehouse/internal/watched"
)

const (
	drawEvery = 100 * time.Millisecond
	// pollEvery is the time between reads of a statement's progress. A statement that ends sooner is never polled.
	pollEvery = 300 * time.Millisecond
)

// progress is how far a running statement has read.
type progress struct{ rows, bytes, totalRows uint64 }

// display passes a result on, and shows a line of progress until it begins.
type display struct {
	out     io.Writer
	notes   io.Writer
	hide    func()
	written bool
	last    byte
}

func (s *Shell) showProgress(ctx context.Context, queryID string, began time.Time) *display {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	if screen := terminal(s.Err); screen != nil {
		var latest atomic.Pointer[progress]
		latest.Store(&progress{})
		wg.Go(func() { poll(ctx, s.Client, queryID, &latest) })
		wg.Go(func() { draw(ctx, screen, began, &latest) })
	}
	return &display{out: s.Out, notes: s.Err, hide: func() { cancel(); wg.Wait() }}
}

func (d *display) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	d.hide()
	d.written, d.last = true, p[len(p)-1]
	return d.out.Write(p)
}

// finish leaves the cursor at the start of a line, below a gap if there was a result.
func (d *display) finish() {
	d.hide()
	if d.written && d.last != '\n' {
		fmt.Fprintln(d.notes)
	}
	if d.written {
		fmt.Fprintln(d.notes)
	}
}

// poll reads a statement's progress until ctx ends, outside the session, which the statement has locked.
// If the server refuses, it asks ever less often, and the display shows only the time.
func poll(ctx context.Context, c sqlclient.Client, queryID string, latest *atomic.Pointer[progress]) {
	c.Database, c.Params = "", nil
	delays := retry.Delays(pollEvery, time.Hour)
	for retry.Wait(ctx, delays) {
		text, err := c.Value(ctx, "SELECT read_rows, read_bytes, total_rows_approx FROM system.processes WHERE query_id = "+
			sqltext.Quote(queryID))
		if err != nil {
			continue
		}
		var p progress
		if _, err := fmt.Sscan(text, &p.rows, &p.bytes, &p.totalRows); err == nil {
			latest.Store(&p)
		}
		delays.Reset()
	}
}

// draw redraws the line of progress until ctx ends. It uses no escape sequences, so it suits any terminal.
func draw(ctx context.Context, screen *os.File, began time.Time, latest *atomic.Pointer[progress]) {
	var shown *progress
	var shownAt time.Duration
	widest := 0
	for pause := pollEvery; watched.Receive(ctx, time.After(pause)); pause = drawEvery {
		elapsed := time.Since(began)
		if p := latest.Load(); p != shown {
			shown, shownAt = p, elapsed
		}
		line := fmt.Sprintf("%.1f s%s", elapsed.Seconds(), shown.describe(shownAt))
		if columns, _, err := term.GetSize(int(screen.Fd())); err == nil && columns > 0 {
			line = line[:min(len(line), columns-1)] // A line that wraps cannot be overwritten.
		}
		widest = max(widest, len(line))
		fmt.Fprintf(screen, "\r%-*s", widest, line)
	}
	if widest > 0 {
		fmt.Fprintf(screen, "\r%s\r", strings.Repeat(" ", widest))
	}
}

func (p progress) describe(elapsed time.Duration) string {
	switch {
	case p.rows == 0:
		return ""
	case p.totalRows < p.rows:
		return ": " + work(p.rows, p.bytes, elapsed)
	}
	return fmt.Sprintf(", %.0f%%: %s", 100*float64(p.rows)/float64(p.totalRows), work(p.rows, p.bytes, elapsed))
}

// outcome is the line after a statement. Its summary stops at the first byte of any result, and so counts no reads.
func outcome(s sqlclient.Summary, elapsed time.Duration) string {
	if s.WrittenRows > 0 {
		return fmt.Sprintf("Ok, %s written in %.3f s.", rows(s.WrittenRows), elapsed.Seconds())
	}
	return fmt.Sprintf("Ok, in %.3f s.", elapsed.Seconds())
}

// tableOutcome is the line after a result that the summary covers whole.
func tableOutcome(s sqlclient.Summary, elapsed time.Duration) string {
	line := fmt.Sprintf("%s in %.3f s.", rows(s.ResultRows), elapsed.Seconds())
	if s.ReadRows > 1 {
		line += " Read " + work(s.ReadRows, s.ReadBytes, elapsed) + "."
	}
	return line
}

func rows(n uint64) string {
	if n == 1 {
		return "1 row"
	}
	return humanize.Comma(int64(n)) + " rows"
}

func work(rows, bytes uint64, elapsed time.Duration) string {
	rate := func(n uint64) float64 { return float64(n) / elapsed.Seconds() }
	return fmt.Sprintf("%s rows, %s (%s rows/s, %s/s)", roughly(float64(rows)), humanize.IBytes(bytes), roughly(rate(rows)),
		humanize.IBytes(uint64(rate(bytes))))
}

func roughly(n float64) string {
	switch {
	case n >= 1e9:
		return fmt.Sprintf("%.2f billion", n/1e9)
	case n >= 1e6:
		return fmt.Sprintf("%.2f million", n/1e6)
	}
	return humanize.Comma(int64(n))
}
