// Package operate tests the command line, loading, migrating and monitoring.
package operate

import (
	"testing"

	"github.com/tidehouse/tidehouse/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
