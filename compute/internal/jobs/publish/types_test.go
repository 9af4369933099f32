package publish

import "testing"

func TestTypesThatIcebergCannotHoldAreRefused(t *testing.T) {
	for _, name := range []string{
		"Int128", "UInt256", "Decimal(39, 2)", "DateTime64(7, 'UTC')", "Time", "Time64(3)", "JSON", "JSON(a UInt8)", "Dynamic", "Variant(String, UInt8)", "Point", "Tuple()",
		"AggregateFunction(sum, UInt64)", "SimpleAggregateFunction(sum, Int128)", "Array(Nullable(Int256))", "Map(String, JSON)", "Tuple(a String, b Int128)", "Nullable(Tuple(String))",
	} {
		if _, ok := kindOf(name, false); ok {
			t.Errorf("%s is accepted", name)
		}
	}
}

func TestTypesAreCastWithoutLoss(t *testing.T) {
	for name, want := range map[string]string{
		"LowCardinality(Nullable(String))":                 "Nullable(String)",
		"SimpleAggregateFunction(sum, UInt64)":             "Decimal(20, 0)",
		"Nested(`a b` Enum8('x, y' = 1), c Array(UInt32))": "Array(Tuple(`a b` String, `c` Array(Int64)))",
		"Tuple(DateTime('Asia/Tokyo'), Date)":              "Tuple(DateTime64(6, 'UTC'), Date32)",
	} {
		if k, ok := kindOf(name, false); !ok || k.cast != want {
			t.Errorf("%s is cast to %q, want %q", name, k.cast, want)
		}
	}
}
