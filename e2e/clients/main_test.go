// Package clients tests HTTP, the native protocol, formats, drivers and tools.
package clients

import (
	"testing"

	"github.com/tidehouse/tidehouse/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
