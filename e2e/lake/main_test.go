// Package lake tests reading, following and publishing Iceberg tables.
package lake

import (
	"testing"

	"github.com/tidehouse/tidehouse/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
