// Package kafka reads the topics of Kafka tables. Which node reads a partition never matters for safety:
// a batch commits only if its offsets continue those in the catalog.
package kafka

import (
	"cmp"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/load"
	"github.com/tidehouse/tidehouse/internal/net/kafkaconn"
)

// Arguments are the settings that ENGINE = Kafka(…) gives in order.
var Arguments = []string{
	"kafka_broker_list", "kafka_topic_list", "kafka_group_name", "kafka_format", "kafka_row_delimiter", "kafka_schema",
	"kafka_num_consumers", "kafka_max_block_size", "kafka_skip_broken_messages",
}

// ignoredSettings tune parts of ClickHouse's own consumer that do not exist here. They are accepted, and have no effect.
var ignoredSettings = []string{
	"kafka_client_id", "kafka_commit_every_batch", "kafka_commit_on_select", "kafka_consumer_reschedule_ms", "kafka_keeper_path",
	"kafka_max_rows_per_message", "kafka_poll_max_batch_size", "kafka_poll_timeout_ms", "kafka_replica_name",
	"kafka_thread_per_consumer", "kafka_compression_codec", "kafka_compression_level",
}

// recounting settings would make the engine find other rows in a batch's stream than Format counts in each message.
var recounting = regexp.MustCompile(`^input_format_(allow_errors_(num|ratio)|` +
	`[ct]sv_(skip_first_lines|skip_trailing_empty_lines|detect_header|allow_cr_end_of_line))$`)

// Mode is kafka_handle_error_mode.
type Mode string

// What happens to a message that cannot be parsed.
const (
	Pause       Mode = "default"
	Stream      Mode = "stream"
	DeadLetters Mode = "dead_letter_queue"
)

// Config is a Kafka table's settings, read.
type Config struct {
	Topics []string
	Group  string
	Format Format
	Mode   Mode
	// Skip is how many bad messages of a partition one batch may drop, in mode Pause.
	Skip int
	// Params are the settings that are the engine's, for parsing.
	Params url.Values
	// Strict is set if messages are read by the rules of `tidehouse load`. Format then needs a load.MessageEncoder for its Append.
	Strict *load.MessageFormat

	connection           []kgo.Opt
	consumers, batchSize int
	flushEvery           time.Duration
}

// ReadConfig checks a table's settings. No error repeats a password.
func ReadConfig(settings map[string]string) (c Config, err error) {
	rest := maps.Clone(settings)
	take := func(name string) string {
		defer delete(rest, name)
		return rest[name]
	}
	number := func(name string, otherwise, most int) int {
		n, e := strconv.Atoi(cmp.Or(take(name), "0"))
		if e != nil || n < 0 || n > most {
			err = cherr.New(cherr.BadArguments, "Setting %s must be a number up to %d", name, most)
		}
		return cmp.Or(n, otherwise)
	}
	list := func(name string) []string {
		return slices.Compact(slices.Sorted(strings.FieldsFuncSeq(take(name), func(r rune) bool { return r == ',' || r == ' ' })))
	}
	connection := kafkaconn.Config{
		Brokers: list("kafka_broker_list"), Protocol: take("kafka_security_protocol"), Mechanism: take("kafka_sasl_mechanism"),
		User: take("kafka_sasl_username"), Password: take("kafka_sasl_password"), CA: take("kafka_ssl_ca_pem"),
	}
	c.Topics, c.Group = list("kafka_topic_list"), take("kafka_group_name")
	c.Mode = Mode(cmp.Or(strings.ToLower(take("kafka_handle_error_mode")), string(Pause)))
	c.consumers = number("kafka_num_consumers", 1, 64)
	c.batchSize = number("kafka_max_block_size", 1<<20, 1<<30)
	c.Skip = number("kafka_skip_broken_messages", 0, 1<<40)
	c.flushEvery = time.Duration(number("kafka_flush_interval_ms", 250, 3_600_000)) * time.Millisecond
	format, delimiter, schema := take("kafka_format"), take("kafka_row_delimiter"), take("kafka_schema")
	strict, spelling := take("kafka_strict"), load.MessageFormat{DateOrder: take("kafka_date_order"), Decimal: take("kafka_decimal_mark")}
	switch {
	case err != nil:
		return c, err
	case len(connection.Brokers) == 0 || len(c.Topics) == 0 || c.Group == "" || format == "":
		return c, cherr.New(cherr.NumberOfArguments,
			"A Kafka table needs kafka_broker_list, kafka_topic_list, kafka_group_name and kafka_format")
	case c.Mode != Pause && c.Mode != Stream && c.Mode != DeadLetters:
		return c, cherr.New(cherr.BadArguments, "Setting kafka_handle_error_mode must be 'default', 'stream' or 'dead_letter_queue'")
	case delimiter != "" && delimiter != "\n" && delimiter != "\x00":
		return c, cherr.Unsupported("A kafka_row_delimiter other than a newline")
	case slices.ContainsFunc(c.Topics, func(topic string) bool { return topic[0] == '^' }):
		return c, cherr.Unsupported("A pattern in kafka_topic_list")
	}
	if c.connection, err = connection.Options(); err != nil {
		return c, cherr.New(cherr.BadArguments, "In the Kafka table's settings, %v", err)
	}
	c.Params = url.Values{"input_format_csv_detect_header": {"0"}, "input_format_tsv_detect_header": {"0"}}
	if schema != "" {
		c.Params.Set("format_schema", schema)
	}
	for name, value := range rest {
		if recounting.MatchString(name) && value != "0" && !strings.EqualFold(value, "false") {
			return c, cherr.Unsupported("Setting %s in a Kafka table", name)
		}
		if !strings.HasPrefix(name, "kafka_") {
			c.Params.Set(name, value)
		} else if !slices.Contains(ignoredSettings, name) {
			return c, cherr.Unsupported("Setting %s", name)
		}
	}
	if c.Format, err = formatNamed(format, c.csvDelimiter()); err != nil {
		return c, err
	}
	err = c.readStrictness(strict, spelling)
	return c, err
}

func (c *Config) csvDelimiter() byte {
	return cmp.Or(c.Params.Get("format_csv_delimiter"), ",")[0]
}
