package schema

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// DeadLetterColumns is those of system.dead_letter_queue. The first ones match model.KafkaFacts.
const DeadLetterColumns = "kafka_topic_name LowCardinality(String), kafka_partition UInt64, kafka_offset UInt64, kafka_key String, kafka_timestamp Nullable(DateTime), " +
	"kafka_timestamp_ms Nullable(DateTime64(3)), kafka_header_names Array(String), kafka_header_values Array(String), raw_message String, error String, " +
	"database LowCardinality(String), table LowCardinality(String), table_engine LowCardinality(String) DEFAULT 'Kafka', " +
	"event_time_microseconds DateTime64(6) DEFAULT now64(6), event_time DateTime DEFAULT event_time_microseconds, event_date Date DEFAULT event_time"

// WithFacts returns a list of columns and model.KafkaFacts. The engine has those as MATERIALIZED ones, which * leaves out too.
func WithFacts(elements string) string {
	for _, c := range model.KafkaFacts {
		elements += ", " + sqltext.Name(c.Name) + " " + c.Type + " MATERIALIZED defaultValueOfTypeName(" + sqltext.Quote(c.Type) + ")"
	}
	return elements
}

// DeclaredElements returns the elements that the user wrote.
func DeclaredElements(def *storev1.Table) string {
	if !model.KindOf(def).IsKafka() {
		return def.Schema.Elements
	}
	t := sqltext.Parse(def.Schema.Elements)
	return strings.Join(slices.DeleteFunc(t.List(0, t.Len()), func(element string) bool { return model.IsKafkaFact(sqltext.NewLexer(element).Next().Value()) }), ", ")
}

func declaredKafka(k *storev1.Kafka) string {
	var settings []string
	for _, name := range slices.Sorted(maps.Keys(k.Settings)) {
		value := sqltext.Literal(k.Settings[name])
		if strings.Contains(name, "password") || strings.HasSuffix(name, "_url") && resolve.Mask("url("+value+")") != "url("+value+")" {
			value = "'[HIDDEN]'"
		}
		settings = append(settings, sqltext.BareName(name)+" = "+value)
	}
	return "Kafka SETTINGS " + strings.Join(settings, ", ")
}
