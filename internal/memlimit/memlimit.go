// Package memlimit finds how much memory a process may use, and divides a node's.
package memlimit

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Least is the least memory that a node can work with.
const Least = 512 << 20

// Budget is a node's memory, divided. In the zero value nothing is bounded.
type Budget struct {
	// Heap is for the Go process, and Engine for all that the engine allocates. The rest is for their code and stacks,
	// and for what the engine takes before it notices.
	Heap, Engine int64
}

// Divide returns the budget for so many bytes, or for 0 the zero one.
func Divide(total int64) Budget {
	if total == 0 {
		return Budget{}
	}
	total = max(total, Least)
	heap, spare := total/8+96<<20, total/10+128<<20
	return Budget{Heap: heap, Engine: total - heap - spare}
}

// Detect returns the memory of the process's control group or of the machine, whichever is less, or 0 if it cannot tell.
func Detect() int64 { return detect(os.DirFS("/")) }

func detect(root fs.FS) int64 {
	read := func(name string) string {
		text, _ := fs.ReadFile(root, name) // What is not there sets no limit.
		return string(text)
	}
	var least int64
	lower := func(number string, unit int64) {
		if n, err := strconv.ParseInt(strings.TrimSpace(number), 10, 64); err == nil && n > 0 {
			least = min(cmp.Or(least, n*unit), n*unit)
		}
	}
	if fields := strings.Fields(read("proc/meminfo")); len(fields) > 1 && fields[0] == "MemTotal:" {
		lower(fields[1], 1024)
	}
	for line := range strings.Lines(read("proc/self/cgroup")) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(rest, ":")
		mount, file := "sys/fs/cgroup", "memory.max"
		if slices.Contains(strings.Split(controllers, ","), "memory") { // Version 1.
			mount, file = "sys/fs/cgroup/memory", "memory.limit_in_bytes"
		} else if controllers != "" {
			continue
		}
		// Every ancestor's limit holds too. A container may be told its whole path, and yet have its own group mounted as the root.
		for group = path.Clean("/" + group); ; group = path.Dir(group) {
			lower(read(path.Join(mount, group, file)), 1)
			if group == "/" {
				break
			}
		}
	}
	return least
}
