package testcluster

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Listeners returns the TCP addresses on which a child process listens. It needs Linux.
func Listeners(pid int) (addrs []string, err error) {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	if len(files) == 0 {
		return nil, fmt.Errorf("cannot list the files of process %d", pid)
	}
	held := map[string]bool{}
	for _, file := range files {
		target, _ := os.Readlink(file) // It may have been closed.
		held[target] = true
	}
	for _, table := range []string{"tcp", "tcp6"} {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", pid, table)) // IPv6 may be off.
		for line := range strings.Lines(string(text)) {
			const local, state, inode, listening = 1, 3, 9, "0A"
			if f := strings.Fields(line); len(f) > inode && f[state] == listening && held["socket:["+f[inode]+"]"] {
				addr, err := kernelAddr(f[local])
				if err != nil {
					return nil, err
				}
				addrs = append(addrs, addr)
			}
		}
	}
	slices.Sort(addrs)
	return slices.Compact(addrs), nil // A table that changes while it is read repeats lines.
}

// kernelAddr reads "0100007F:1FBB", whose host is in 32-bit words of the machine's byte order.
func kernelAddr(text string) (string, error) {
	hostText, portText, _ := strings.Cut(text, ":")
	host, hostErr := hex.DecodeString(hostText)
	port, portErr := strconv.ParseUint(portText, 16, 16)
	for i := 0; i+4 <= len(host); i += 4 {
		binary.NativeEndian.PutUint32(host[i:], binary.BigEndian.Uint32(host[i:]))
	}
	ip, _ := netip.AddrFromSlice(host)
	return netip.AddrPortFrom(ip, uint16(port)).String(), errors.Join(hostErr, portErr)
}
