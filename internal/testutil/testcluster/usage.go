package testcluster

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// DirBytes sums the sizes of the regular files below dir. Files may come and go meanwhile.
func DirBytes(dir string) (total int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
		return nil
	})
	return total
}

// EnginePID is the process id of the engine of the computed that has this one.
func EnginePID(ctx context.Context, computed int) (int, error) {
	children, err := childrenOf(ctx, computed)
	if err != nil || len(children) != 1 {
		return 0, fmt.Errorf("want one child of process %d, have %v (%w)", computed, children, err)
	}
	return strconv.Atoi(children[0])
}

// ChildPID is the process id of the cluster's child that runs a command, such as metad. It needs Linux.
func (c *Cluster) ChildPID(ctx context.Context, command string) (int, error) {
	children, err := childrenOf(ctx, c.Process.PID())
	for _, pid := range children {
		if line, _ := os.ReadFile("/proc/" + pid + "/cmdline"); strings.Contains(string(line), "\x00"+command+"\x00") {
			return strconv.Atoi(pid)
		}
	}
	return 0, fmt.Errorf("none of the processes %v runs %s (%w)", children, command, err)
}

func childrenOf(ctx context.Context, pid int) (children []string, err error) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	if len(lists) == 0 {
		out, err := exec.CommandContext(ctx, "pgrep", "-P", strconv.Itoa(pid)).Output()
		return strings.Fields(string(out)), err
	}
	for _, list := range lists {
		text, _ := os.ReadFile(list) // Its thread may have ended.
		children = append(children, strings.Fields(string(text))...)
	}
	return children, nil
}

// PeakRSS is the most memory that a live process has had resident, in bytes. It needs Linux.
func PeakRSS(pid int) (int64, error) { return statusBytes(pid, "VmHWM:") }

// RSS is the memory that a process has resident, in bytes. It needs Linux.
func RSS(pid int) (int64, error) { return statusBytes(pid, "VmRSS:") }

func statusBytes(pid int, field string) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, value, _ := strings.Cut(string(status), field)
	var kilobytes int64
	_, err = fmt.Sscan(value, &kilobytes)
	return kilobytes << 10, err
}

// CPUTime is the processor time that a process and its live descendants have used. It needs Linux.
func CPUTime(ctx context.Context, pid int) (time.Duration, error) {
	// This is the clock that clock_getcpuclockid(3) names. It counts nanoseconds, where /proc counts hundredths of a second.
	var used unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|2), &used); err != nil {
		return 0, fmt.Errorf("read the processor time of process %d: %w", pid, err)
	}
	total := time.Duration(used.Nano())
	children, _ := childrenOf(ctx, pid) // pgrep fails if there are none.
	for _, child := range children {
		id, _ := strconv.Atoi(child)
		below, err := CPUTime(ctx, id)
		if err != nil {
			return 0, err
		}
		total += below
	}
	return total, nil
}
