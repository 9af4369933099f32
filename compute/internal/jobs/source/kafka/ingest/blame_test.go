package ingest

import (
	"io"
	"net/http"
	"testing"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

func TestOnlyAParsersVerdictBlamesAMessage(t *testing.T) {
	engine := func(code cherr.Code, text string) error {
		return &cherr.Error{Code: code, Text: text, Header: http.Header{}}
	}
	for err, want := range map[error]bool{
		engine(27, "Cannot parse input"):                    true,
		engine(86, "code: 404: while fetching schema id 9"): true,
		engine(86, "code: 503: while fetching schema id 9"): false,
		engine(748, "no JSON: while fetching schema id 9"):  false,
		engine(76, "Too many open files"):                   false,
		engine(1001, "type: avro::Exception, EOF reached"):  true,
		engine(49, "Logical error"):                         false,
		engine(1001, "std::bad_alloc"):                      false,
		engine(9999, "of a later engine"):                   false,
		cherr.New(cherr.BadArguments, "not the engine's"):   false,
		io.ErrUnexpectedEOF:                                 false,
	} {
		if got := blamesData("AvroConfluent", err); got != want {
			t.Errorf("%v: %v", err, got)
		}
	}
}
