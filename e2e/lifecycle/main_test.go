// Package lifecycle tests what happens to stored rows: merges, mutations, ALTER, TTL, history and the change feed.
package lifecycle

import (
	"testing"

	"github.com/tidehouse/tidehouse/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
