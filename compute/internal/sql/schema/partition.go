package schema

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// SplitPartition cuts a keyed table's physical partition, as system.parts prints it, into the bucket and
// the user's partition as one server would print that.
func SplitPartition(physical string) (uint32, string, error) {
	values := KeyElements(physical)
	if len(values) == 0 {
		return 0, "", fmt.Errorf("partition %q has no bucket", physical)
	}
	bucket, err := strconv.ParseUint(values[0], 10, 32)
	if err != nil {
		return 0, "", fmt.Errorf("partition %q has no bucket: %w", physical, err)
	}
	user := "(" + strings.Join(values[1:], ",") + ")"
	switch len(values) {
	case 1:
		user = "tuple()"
	case 2:
		if user = values[1]; user[0] == '\'' {
			user = sqltext.Lex(user)[0].Value()
		} else if user == "NULL" {
			user = "ᴺᵁᴸᴸ"
		}
	}
	return uint32(bucket), user, nil
}

// PartitionID returns the expression for the id of the user's partition with these values.
// The engine's function has no answer for a NULL, so that case hashes the values' text.
func PartitionID(values []string) string {
	return fmt.Sprintf("ifNull(partitionID(%[1]s), lower(hex(sipHash128(toString(tuple(%[1]s))))))", strings.Join(values, ", "))
}

// Tuple returns the tuple of these expressions, even of one.
func Tuple(values []string) string { return "tuple(" + strings.Join(values, ", ") + ")" }
