// Package kafka tests Kafka tables and `tidehouse kafka add`.
package kafka

import (
	"testing"

	"github.com/tidehouse/tidehouse/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
