package rewrite

import (
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse/parsetest"
)

func TestMain(m *testing.M) { parsetest.Main(m) }
