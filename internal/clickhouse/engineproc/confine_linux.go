package engineproc

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// confine limits the calling thread, with Landlock, to its working folder and what a process needs to run,
// and forbids it to start programs. It backs up the engine's own access control, which `clickhouse local`
// skips in places. A kernel without Landlock leaves only that.
func confine(library string) error {
	const (
		read = unix.LANDLOCK_ACCESS_FS_READ_FILE
		list = read | unix.LANDLOCK_ACCESS_FS_READ_DIR
		// All that Landlock's second version knows. The first cannot allow renaming across folders.
		all = unix.LANDLOCK_ACCESS_FS_REFER<<1 - 1
	)
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 || version < 2 {
		return nil
	}
	attr := unix.LandlockRulesetAttr{Handled_access_fs: all}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)),
		unsafe.Sizeof(attr.Handled_access_fs), 0)
	if errno != 0 {
		return errno
	}
	defer unix.Close(int(ruleset))
	for access, paths := range map[uint64][]string{
		all &^ unix.LANDLOCK_ACCESS_FS_EXECUTE:    {"."},
		list | unix.LANDLOCK_ACCESS_FS_WRITE_FILE: {"/dev/pts", "/proc/self"},
		read | unix.LANDLOCK_ACCESS_FS_WRITE_FILE: {"/dev/null", "/dev/tty"},
		list: {"/proc", "/sys", "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/share/zoneinfo", "/nix/store"},
		read: {
			library, "/proc/self/exe", "/dev/urandom", "/dev/random", "/etc/ld.so.cache", "/etc/localtime",
			"/etc/hosts", "/etc/resolv.conf", "/etc/nsswitch.conf", "/etc/gai.conf", "/etc/host.conf",
			// A rule holds for a file, not for its name. /etc/resolv.conf often leads here, to one that gets replaced.
			"/run/systemd/resolve", "/run/resolvconf",
		},
	} {
		for _, path := range paths {
			if err := allow(ruleset, path, access); err != nil && !errors.Is(err, os.ErrNotExist) {
				return &os.PathError{Op: "allow", Path: path, Err: err}
			}
		}
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func allow(ruleset uintptr, path string, access uint64) error {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	rule := unix.LandlockPathBeneathAttr{Allowed_access: access, Parent_fd: int32(fd)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}
