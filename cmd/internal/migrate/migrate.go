// Package migrate moves tables between a stock ClickHouse server's part folders and a cluster. A stock engine of
// its own reads or writes the parts, and the rows travel by SQL, so the cluster's grants and checks hold.
package migrate

import (
	"io"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
)

// Job is what an import and an export both need.
type Job struct {
	Cluster sqlclient.Client
	// Table is [database.]name, as in SQL.
	Table string
	// Library is the path of the engine's shared library.
	Library string
	// Out gets the progress.
	Out io.Writer
}
