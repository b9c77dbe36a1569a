//go:build !linux && !core

package cli

import "errors"

func memoryFile() (int, error) {
	return 0, errors.New("another user can change it: run this as the owner of the data directory")
}
