// Command metad is Tidehouse's metadata service.
package main

import "github.com/tidehouse/tidehouse/cmd/internal/daemon"

func main() { daemon.Main("metad", daemon.Metad) }
