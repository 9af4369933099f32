package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// pin confines every thread of a process to one core: the nth, from 0, of those that this process may use.
func pin(pid, n int) error {
	core, err := nthCore(n)
	if err != nil {
		return err
	}
	// A new thread inherits its parent's cores, so only a pass that changes nothing shows that none has escaped.
	for changed := true; changed; {
		changed = false
		threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
		if err != nil {
			return err
		}
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name())
			var cores unix.CPUSet
			err := unix.SchedGetaffinity(id, &cores)
			if err == nil && cores != core {
				changed = true
				err = unix.SchedSetaffinity(id, &core)
			}
			if err != nil && !errors.Is(err, unix.ESRCH) { // The thread may have ended.
				return fmt.Errorf("pin process %d: %w", pid, err)
			}
		}
	}
	return nil
}

func nthCore(n int) (core unix.CPUSet, _ error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return core, err
	}
	if n >= allowed.Count() {
		return core, fmt.Errorf("pinning needs %d cores, and there are %d", n+1, allowed.Count())
	}
	for cpu, seen := 0, 0; ; cpu++ {
		if !allowed.IsSet(cpu) {
			continue
		}
		if seen == n {
			core.Set(cpu)
			return core, nil
		}
		seen++
	}
}
