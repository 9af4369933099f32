package engine

import (
	"io"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

func TestResultTellsDataFromAnExceptionHoweverItIsCut(t *testing.T) {
	const data, message = "1\t__exception__\r\nother\r\n2_", "Code: 60. DB::Exception: two\nlines"
	for tail, fails := range map[string]bool{"": false, "__exception__\r\ntag\r\n" + message + "\n35 tag\r\n__exception__\r\n": true} {
		body := data + tail
		for cut := range len(body) {
			var got strings.Builder
			_, err := io.Copy(&got, newResult(io.MultiReader(strings.NewReader(body[:cut]), strings.NewReader(body[cut:])), "tag"))
			if got.String() != data || fails != (cherr.Has(err, cherr.UnknownTable) && err.Error() == message) || !fails && err != nil {
				t.Fatalf("cut at %d: got %q and %v", cut, got.String(), err)
			}
		}
	}
}
