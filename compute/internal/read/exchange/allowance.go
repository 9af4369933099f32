package exchange

import (
	"net/url"
	"strconv"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

const rowsSetting, bytesSetting = "max_rows_to_read", "max_bytes_to_read"

// Allowance holds a query to its limits on time and on reading, when the engines run it as several statements. The zero value has none.
//
// A later step reads the exchanged rows again, which one server would not. So the limits on reading grow by what has been stored.
type Allowance struct {
	began                time.Time
	seconds, rows, bytes float64
	// read is the sum of the steps so far, and stored what they have left in tables.
	read, stored struct{ rows, bytes uint64 }
}

// NewAllowance returns that of a query with these settings that begins now.
func NewAllowance(params url.Values, now time.Time) Allowance {
	return Allowance{
		began: now, seconds: amount(params, settings.QueryTime), rows: amount(params, rowsSetting), bytes: amount(params, bytesSetting),
	}
}

// Spend counts a step, with what each engine has done in it. It fails if that was more than the query may read.
func (a *Allowance) Spend(step ...*clusterv1.Sent) error {
	for _, s := range step {
		a.read.rows += s.GetReadRows()
		a.read.bytes += s.GetReadBytes()
	}
	const text = "Limit for %s (controlled by '%s' setting) exceeded, max %[1]s: %[3]s"
	switch {
	case a.rows > 0 && a.rowsLeft() < 0:
		return cherr.New(cherr.TooManyRows, text, "rows", rowsSetting, number(a.rows))
	case a.bytes > 0 && a.bytesLeft() < 0:
		return cherr.New(cherr.TooManyBytes, text, "bytes", bytesSetting, number(a.bytes))
	}
	for _, s := range step {
		a.stored.rows += s.GetStoredRows()
		a.stored.bytes += s.GetStoredBytes()
	}
	return nil
}

func (a *Allowance) rowsLeft() float64 { return a.rows + float64(a.stored.rows) - float64(a.read.rows) }
func (a *Allowance) bytesLeft() float64 {
	return a.bytes + float64(a.stored.bytes) - float64(a.read.bytes)
}

// Read returns what the steps so far have read.
func (a *Allowance) Read() engine.Summary {
	return engine.Summary{ReadRows: a.read.rows, ReadBytes: a.read.bytes}
}

// CheckTime fails once the query has taken longer than it may.
func (a *Allowance) CheckTime(now time.Time) error {
	if elapsed := now.Sub(a.began).Seconds(); a.seconds > 0 && elapsed >= a.seconds {
		return cherr.New(cherr.TimeoutExceeded, "Timeout exceeded: elapsed %.3f ms, maximum: %s ms", elapsed*1000, number(a.seconds*1000))
	}
	return nil
}

// Limit gives the next step what is left of the limits: in its params, and in its SQL wherever that sets them, which it returns.
func (a *Allowance) Limit(sql string, params url.Values, now time.Time) string {
	type limit struct{ whole, left float64 }
	limits := map[string]limit{ // To the engine, 0 is no limit.
		settings.QueryTime: {a.seconds, max(a.seconds-now.Sub(a.began).Round(time.Millisecond).Seconds(), 0.001)},
		rowsSetting:        {a.rows, max(a.rowsLeft(), 1)},
		bytesSetting:       {a.bytes, max(a.bytesLeft(), 1)},
	}
	if a.seconds+a.rows+a.bytes == 0 {
		return sql
	}
	for name, l := range limits {
		if l.whole > 0 {
			params.Set(name, number(l.left))
		}
	}
	statement := parse.New(sql)
	var edits []sqltext.Edit
	for _, s := range statement.Clauses() {
		if l := limits[s.Name]; l.whole > 0 && settings.Amount(s.Value) == l.whole { // A subquery may have a limit of its own.
			edits = append(edits, sqltext.Edit{From: s.From, To: s.To, With: s.Name + " = " + number(l.left)})
		}
	}
	return statement.Edit(edits).SQL
}

func number(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }
