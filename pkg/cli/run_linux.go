package cli

import "syscall"

// endWithParent keeps the command from outliving a lite that is killed.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM} }
