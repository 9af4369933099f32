// Package buildid tells one build of Tidehouse from another, for people to read.
package buildid

import (
	"debug/elf"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/tidehouse/tidehouse/internal/clickhouse/enginelib"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
)

// release is set by the linker, for `make dist`.
var release string

// Describe is what a program prints for --version.
func Describe(program string) string {
	return fmt.Sprintf("%s %s (%s/%s, %s)\nengine: ClickHouse %s\nnewest stored format: %d\n",
		program, Name(), runtime.GOOS, runtime.GOARCH, runtime.Version(), enginelib.ClickHouseVersion, seal.Newest)
}

// Name is the release, or else the module's version. A build that has neither is named by the hash of its contents that
// Go's linker leaves.
var Name = sync.OnceValue(func() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	f, err := elf.Open("/proc/self/exe")
	if err != nil {
		return "devel"
	}
	defer f.Close()
	var note []byte
	if section := f.Section(".note.go.buildid"); section != nil {
		note, _ = section.Data()
	}
	if at := strings.LastIndexByte(string(note), '/'); at >= 0 && len(note) > at+8 {
		return "devel-" + string(note[at+1:at+9])
	}
	return "devel"
})
