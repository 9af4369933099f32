package model

import (
	"slices"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// KafkaVirtuals are a Kafka table's virtual columns.
var KafkaVirtuals = []*storev1.Column{
	{Name: "_topic", Type: "LowCardinality(String)"},
	{Name: "_partition", Type: "UInt64"},
	{Name: "_offset", Type: "UInt64"},
	{Name: "_key", Type: "String"},
	{Name: "_timestamp", Type: "Nullable(DateTime)"},
	{Name: "_timestamp_ms", Type: "Nullable(DateTime64(3))"},
	{Name: "_headers.name", Type: "Array(String)"},
	{Name: "_headers.value", Type: "Array(String)"},
	{Name: "_raw_message", Type: "String"},
	{Name: "_error", Type: "String"},
}

// IsKafkaVirtual reports whether a name is one of KafkaVirtuals.
func IsKafkaVirtual(name string) bool {
	return slices.ContainsFunc(KafkaVirtuals, func(c *storev1.Column) bool { return c.Name == name })
}
