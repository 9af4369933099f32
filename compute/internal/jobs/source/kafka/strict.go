package kafka

import (
	"net/url"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/load"
)

// zoneSetting names the zone of times whose column has none.
const zoneSetting = "session_timezone"

// strictSettings are the format settings that a strict table may have: those that it honours, and those that ask for what it does anyway.
var strictSettings = []string{
	zoneSetting, "format_csv_delimiter",
	"date_time_input_format", "input_format_csv_detect_header", "input_format_tsv_detect_header",
	"input_format_csv_allow_whitespace_or_tab_as_delimiter",
}

// Zone returns the name of the zone of times whose column has none, or "" for UTC.
func (c *Config) Zone() string { return c.Params.Get(zoneSetting) }

// readStrictness takes the value of kafka_strict. If that is on, the engine gets JSON that a load.MessageEncoder has written.
func (c *Config) readStrictness(value string, f load.MessageFormat) error {
	switch strings.ToLower(value) {
	case "1", "true":
	case "", "0", "false":
		if f != (load.MessageFormat{}) {
			return cherr.New(cherr.BadArguments, "Settings kafka_date_order and kafka_decimal_mark need kafka_strict = 1")
		}
		return nil
	default:
		return cherr.New(cherr.BadArguments, "Setting kafka_strict must be 0 or 1")
	}
	switch strings.ToLower(c.Format.Name) {
	case "csv":
		f.Delimiter = c.csvDelimiter()
	case "jsoneachrow", "jsonlines", "ndjson":
	default:
		return cherr.Unsupported("Setting kafka_strict with a format other than JSONEachRow and CSV")
	}
	if err := f.Check(); err != nil {
		return cherr.New(cherr.BadArguments, "In the Kafka table's settings, %v", err)
	}
	for name := range c.Params {
		if !slices.Contains(strictSettings, name) {
			return cherr.Unsupported("Setting %s with kafka_strict", name)
		}
	}
	params := url.Values{}
	for name, value := range load.MessageSettings() {
		params.Set(name, value)
	}
	if zone := c.Zone(); zone != "" {
		params.Set(zoneSetting, zone)
	}
	c.Strict, c.Params, c.Format = &f, params, Format{Name: "JSONEachRow"}
	return nil
}
