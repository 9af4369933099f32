// Command fetchengine fetches and checks the engine's library, as a node would, and prints its path. The Dockerfile runs it.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/tidehouse/tidehouse/internal/clickhouse/enginelib"
)

func main() {
	path, err := enginelib.Find(context.Background(), "", os.Stderr)
	if err != nil {
		fmt.Fprintln(os.Stderr, "fetchengine:", err)
		os.Exit(1)
	}
	fmt.Println(path)
}
