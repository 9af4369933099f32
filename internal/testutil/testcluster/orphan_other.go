//go:build !linux

package testcluster

import "syscall"

var noOrphans *syscall.SysProcAttr
