package ingest

import (
	"errors"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// dataFaults are the codes with which the engine's parsers reject their input.
var dataFaults = []cherr.Code{
	cherr.CannotReadAllData, cherr.BadArguments, cherr.IncorrectData, cherr.TooLargeString, cherr.TooDeep,
	6,   // CANNOT_PARSE_TEXT
	7,   // INCORRECT_NUMBER_OF_COLUMNS
	8,   // THERE_IS_NO_COLUMN, in a message's Avro schema
	13,  // SIZES_OF_COLUMNS_IN_TUPLE_DOESNT_MATCH
	25,  // CANNOT_PARSE_ESCAPE_SEQUENCE
	26,  // CANNOT_PARSE_QUOTED_STRING
	27,  // CANNOT_PARSE_INPUT_ASSERTION_FAILED
	32,  // ATTEMPT_TO_READ_AFTER_EOF
	38,  // CANNOT_PARSE_DATE
	41,  // CANNOT_PARSE_DATETIME
	44,  // ILLEGAL_COLUMN, for a type in a message's Avro schema
	53,  // TYPE_MISMATCH
	69,  // ARGUMENT_OUT_OF_BOUND
	70,  // CANNOT_CONVERT_TYPE
	72,  // CANNOT_PARSE_NUMBER
	128, // TOO_LARGE_ARRAY_SIZE
	130, // CANNOT_READ_ARRAY_FROM_TEXT
	190, // SIZES_OF_ARRAYS_DONT_MATCH
	321, // VALUE_IS_OUT_OF_RANGE_OF_DATA_TYPE
	349, // CANNOT_INSERT_NULL_IN_ORDINARY_COLUMN
	376, // CANNOT_PARSE_UUID
	407, // DECIMAL_OVERFLOW
	436, // PROTOBUF_BAD_CAST
	441, // CANNOT_PARSE_DOMAIN_VALUE_FROM_STRING
	444, // UNKNOWN_PROTOBUF_FORMAT
	467, // CANNOT_PARSE_BOOL
	563, // CANNOT_READ_MAP_FROM_TEXT
	632, // UNEXPECTED_DATA_AFTER_PARSED_VALUE
	675, // CANNOT_PARSE_IPV4
	676, // CANNOT_PARSE_IPV6
	691, // UNKNOWN_ELEMENT_OF_ENUM
	748, // AVRO_EXCEPTION
}

// blamesData reports whether the engine has said that what it parsed is at fault. Any other error may pass, so it
// must not cost a message its place. The table's settings were tried when it was defined.
func blamesData(format string, err error) bool {
	exception, ok := errors.AsType[*cherr.Error](err)
	if !ok || exception.Header == nil {
		return false
	}
	// The registry may be down, unless it says that it has no such schema.
	if strings.EqualFold(format, "AvroConfluent") && strings.Contains(exception.Text, "fetching schema") {
		return strings.Contains(exception.Text, "code: 404")
	}
	const stdException = 1001 // Avro's decoder has no code of its own.
	return cherr.Has(err, dataFaults...) || exception.Code == stdException && strings.Contains(exception.Text, "type: avro::Exception")
}

// cannotConvert reports whether the engine has refused to convert a value, as accurateCast does in a view.
func cannotConvert(err error) bool {
	const cannotConvertType, nullInOrdinaryColumn = 70, 349
	return cherr.Has(err, cannotConvertType, nullInOrdinaryColumn)
}
