package main

import (
	"fmt"
	"os"
	"runtime"
	"strings"
)

// describeMachine names the hardware, as far as the operating system tells.
func describeMachine() string {
	// Unlike the count of processors, GOMAXPROCS follows a container's limit.
	facts := []string{runtime.GOOS + "/" + runtime.GOARCH, fmt.Sprintf("%d cores", runtime.GOMAXPROCS(0))}
	if model := procField("/proc/cpuinfo", "model name"); model != "" {
		facts = append(facts, model)
	}
	var kilobytes float64
	if _, err := fmt.Sscan(procField("/proc/meminfo", "MemTotal"), &kilobytes); err == nil {
		facts = append(facts, fmt.Sprintf("%.1f GiB of memory", kilobytes/(1<<20)))
	}
	return strings.Join(facts, ", ")
}

// procField returns the value in a file's first line "name: value", or "".
func procField(path, name string) string {
	text, _ := os.ReadFile(path) // Only Linux has these files.
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
