// Package cluster tests scaling, failures of nodes and of metad, and limits.
package cluster

import (
	"testing"

	"github.com/tidehouse/tidehouse/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
