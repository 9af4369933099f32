// Command computed is a Tidehouse compute node.
package main

import (
	"github.com/tidehouse/tidehouse/compute"
	"github.com/tidehouse/tidehouse/internal/daemon"
)

func main() {
	compute.RunEngineIfChild()
	daemon.Main("computed", daemon.Computed)
}
