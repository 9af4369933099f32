// Command computed is a Tidehouse compute node.
package main

import (
	"github.com/tidehouse/tidehouse/cmd/internal/daemon"
)

func main() {
	daemon.Main("computed", daemon.Computed)
}
