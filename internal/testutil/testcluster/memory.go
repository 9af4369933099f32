package testcluster

import (
	"os"

	"golang.org/x/sys/unix"
)

// UseMemory moves a new lab's folder to /dev/shm, if that has ample room and the extended attributes that the S3 server
// needs. Tests make and delete a great many small files, which on a disk can take most of their time.
// The binary stays, since programs may not be run from there.
func (l *Lab) UseMemory() {
	const shared, room = "/dev/shm", 8 << 30
	var fs unix.Statfs_t
	if os.Getenv("TMPDIR") != "" || unix.Statfs(shared, &fs) != nil || fs.Bavail*uint64(fs.Bsize) < room {
		return
	}
	dir, err := os.MkdirTemp(shared, "tidehouse-lab-")
	if err != nil {
		return
	}
	if unix.Setxattr(dir, "user.probe", []byte{1}, 0) != nil {
		_ = os.Remove(dir)
		return
	}
	l.Dir, l.first = dir, l.Dir
}
