package tree

import "syscall"

// changed is the time that no program can set back.
func changed(stat *syscall.Stat_t) int64 { return stat.Ctim.Nano() }
