package schema

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/sql/secrets"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// DeadLetterColumns are those of system.dead_letter_queue. The first ones match model.KafkaVirtuals.
const DeadLetterColumns = "kafka_topic_name LowCardinality(String), kafka_partition UInt64, kafka_offset UInt64, kafka_key String, " +
	"kafka_timestamp Nullable(DateTime), kafka_timestamp_ms Nullable(DateTime64(3)), " +
	"kafka_header_names Array(String), kafka_header_values Array(String), raw_message String, error String, " +
	"database LowCardinality(String), table LowCardinality(String), table_engine LowCardinality(String) DEFAULT 'Kafka', " +
	"event_time_microseconds DateTime64(6) DEFAULT now64(6), event_time DateTime DEFAULT event_time_microseconds, " +
	"event_date Date DEFAULT event_time"

// WithKafkaVirtuals adds a Kafka table's virtual columns to a list of columns. The engine gets them as MATERIALIZED ones, since
// SELECT * leaves those out as it does virtual ones.
func WithKafkaVirtuals(elements string) string {
	for _, c := range model.KafkaVirtuals {
		elements += ", " + sqltext.Name(c.Name) + " " + c.Type + " MATERIALIZED defaultValueOfTypeName(" + sqltext.Quote(c.Type) + ")"
	}
	return elements
}

// DeclaredElements returns the columns, indexes and constraints that the user wrote, without a Kafka table's virtual columns.
func DeclaredElements(def *storev1.Table) string {
	if !model.KindOf(def).IsKafka() {
		return def.Schema.Elements
	}
	t := sqltext.Parse(def.Schema.Elements)
	virtual := func(element string) bool { return model.IsKafkaVirtual(sqltext.NewLexer(element).Next().Value()) }
	return strings.Join(slices.DeleteFunc(t.List(0, t.Len()), virtual), ", ")
}

func declaredKafka(k *storev1.Kafka) string {
	var settings []string
	for _, name := range slices.Sorted(maps.Keys(k.Settings)) {
		value := sqltext.Literal(k.Settings[name])
		call := "url(" + value + ")"
		if strings.Contains(name, "password") || strings.HasSuffix(name, "_url") && secrets.Mask(sqltext.Parse(call)) != call {
			value = "'[HIDDEN]'"
		}
		settings = append(settings, sqltext.BareName(name)+" = "+value)
	}
	return "Kafka SETTINGS " + strings.Join(settings, ", ")
}
