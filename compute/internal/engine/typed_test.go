package engine

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

func TestNoSettingChangesHowRowsAreRead(t *testing.T) {
	ctx, e := start(t)
	params := url.Values{"param_text": {`a\tb'\\`}, "extremes": {"1"}, "send_logs_level": {"trace"}, "default_format": {"JSON"}}
	switches, err := Select[string](ctx, e, "SELECT name FROM system.settings WHERE name LIKE '%put_format_%' AND type = 'Bool' AND value = '0'")
	if check(t, err); len(switches) < 50 {
		t.Fatalf("only %d settings", len(switches))
	}
	for _, name := range switches {
		params.Set(name, "1")
	}
	type row struct {
		N    uint64 `ch:"n"`
		Text string `ch:"text"`
	}
	got, err := Ask[row](ctx, e, Request{SQL: `SELECT number AS n, {text:String} || '\xff\r\n' AS text FROM numbers(2)`, Params: params})
	const text = "a\tb'\\\xff\r\n"
	if want := []row{{0, text}, {1, text}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAResultThatEndsEarlyIsAnError(t *testing.T) {
	ctx, e := start(t)
	const throwIf, slow = 395, "SELECT number + sleepEachRow(0.05) FROM numbers(100000) SETTINGS max_block_size = 1"
	rows, err := Select[uint64](ctx, e, "SELECT number + throwIf(number = 5) FROM numbers(10) SETTINGS max_block_size = 1")
	if rows != nil || !cherr.Has(err, throwIf) {
		t.Errorf("a late exception gave %v, %v", rows, err)
	}
	if _, err := One(Select[uint64](ctx, e, "SELECT * FROM numbers(0)")); err == nil {
		t.Error("no row passed for one")
	}
	cause := errors.New("the caller's deadline")
	short, cancel := context.WithTimeoutCause(ctx, 200*time.Millisecond, cause)
	defer cancel()
	if rows, err := Select[uint64](short, e, slow); rows != nil || !errors.Is(err, cause) {
		t.Errorf("a deadline gave %v, %v", rows, err)
	}
	time.AfterFunc(200*time.Millisecond, e.Process.Stop)
	for _, when := range []string{"during", "before"} {
		if rows, err := Select[uint64](ctx, e, slow); rows != nil || !errors.Is(err, ErrUnreachable) {
			t.Errorf("an engine that dies %s the query gave %v, %v", when, rows, err)
		}
	}
}

func TestExceptionsReadAsOverHTTP(t *testing.T) {
	ctx, e := start(t)
	if len(e.codeNames) < 500 {
		t.Fatalf("only %d codes", len(e.codeNames))
	}
	throwing := func(code cherr.Code) Request {
		return Request{SQL: fmt.Sprintf("SELECT throwIf(1, 'x', toInt32(%d))", code), Params: url.Values{"allow_custom_error_code_in_throwif": {"1"}}}
	}
	for code, name := range e.codeNames {
		if got, want := cherr.OfEngine(code, "", name).Status, cherr.From(e.Run(ctx, throwing(code))).Status; code != 0 && got != want {
			t.Errorf("%s has status %d, and %d over HTTP", name, got, want)
		}
	}
	for _, r := range []Request{throwing(cherr.BadArguments), {SQL: "SELECT nothing"}, {SQL: "SELECT FROM ("}} {
		_, err := Ask[uint8](ctx, e, r)
		want, _, _ := strings.Cut(e.Run(ctx, r).Error(), " (version ")
		if err == nil || err.Error() != want {
			t.Errorf("got  %v\nwant %s", err, want)
		}
	}
}
