package pipeline

import (
	"slices"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/load"
)

// readable leaves out the messages that a strict Kafka table would refuse whatever its columns, such as those with a key twice.
func readable(f format, messages []message) []message {
	return slices.DeleteFunc(messages, func(m message) bool { return !f.Readable([]byte(m.text)) })
}

// infer chooses the columns as `tidehouse load` does.
func infer(f format, messages []message) (load.MessageSchema, error) {
	var texts [][]byte
	for _, m := range messages {
		texts = append(texts, []byte(m.text))
	}
	return load.InferMessages(f.MessageFormat, texts)
}

// settings make the Kafka table read the topic as the sample was read.
func (f format) settings() []string {
	settings := []string{"kafka_strict = 1"}
	if f.DateOrder != "" {
		settings = append(settings, "kafka_date_order = "+sqltext.Quote(f.DateOrder))
	}
	if f.Decimal != "" {
		settings = append(settings, "kafka_decimal_mark = "+sqltext.Quote(f.Decimal))
	}
	if f.Delimiter != 0 && f.Delimiter != ',' {
		settings = append(settings, "format_csv_delimiter = "+sqltext.Quote(string(rune(f.Delimiter))))
	}
	return settings
}
