// Package storage tests what is kept in S3 and etcd: backups, fsck, erasure, encryption, stored formats and upgrades.
package storage

import (
	"testing"

	"github.com/tidehouse/tidehouse/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
