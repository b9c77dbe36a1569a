//go:build !linux

package source

// stat follows links.
func stat(name string) (stamp, error) { return portableStat(name) }
