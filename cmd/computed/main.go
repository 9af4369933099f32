// Command computed is a Tidehouse compute node.
package main

import (
	"os"

	"github.com/tidehouse/tidehouse/cmd/internal/cmdline"
	"github.com/tidehouse/tidehouse/cmd/internal/daemon"
)

func main() { os.Exit(cmdline.Run(daemon.Computed(), os.Args[1:])) }
