// Command metad is Tidehouse's metadata service.
package main

import (
	"os"

	"github.com/tidehouse/tidehouse/cmd/internal/cmdline"
	"github.com/tidehouse/tidehouse/cmd/internal/daemon"
)

func main() { os.Exit(cmdline.Run(daemon.Metad(), os.Args[1:])) }
