// Package security tests users, grants, secrets and TLS.
package security

import (
	"testing"

	"github.com/tidehouse/tidehouse/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
