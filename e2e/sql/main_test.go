// Package sql tests that queries give the answers of one ClickHouse server, on any number of nodes.
package sql

import (
	"testing"

	"github.com/tidehouse/tidehouse/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
