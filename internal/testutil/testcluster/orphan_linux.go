package testcluster

import "syscall"

// noOrphans has the kernel kill a child whose parent dies without cleaning up, as a test that times out does.
var noOrphans = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
