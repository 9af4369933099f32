package schema

import (
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// ClassifySetting says what becomes of a table setting that a user gives. own is the setting as it is stored, if only Tidehouse
// knows it, and forEngine says whether the engine gets it. Both hold even if the value is refused.
func ClassifySetting(name, value string) (own *storev1.Setting, forEngine bool, err error) {
	switch name {
	case BucketsSetting:
		own = &storev1.Setting{Name: name, Value: value}
		_, err = BucketCount(&storev1.Schema{Settings: []*storev1.Setting{own}})
		return own, false, err
	case BucketBySetting:
		return &storev1.Setting{Name: name, Value: sqltext.Escape(sqltext.Quote(value))}, false, nil
	case ReplicatedSetting:
		digit, ok := map[string]string{"0": "0", "false": "0", "1": "1", "true": "1"}[strings.ToLower(value)]
		if !ok {
			err = cherr.New(cherr.BadArguments, "Setting %s must be 0 or 1", name)
		}
		return &storev1.Setting{Name: name, Value: digit}, false, err
	case "storage_policy": // All data is in the cluster's S3 prefix, whatever another cluster called its disks.
		return nil, false, nil
	case "disk", "table_disk", "table_readonly", "refresh_parts_interval":
		if value != "0" {
			return nil, false, cherr.Unsupported("Table setting %s", name)
		}
	}
	return nil, true, nil
}
