//go:build !linux

package sqlite

import (
	"errors"
	"os"
)

func allocate(*os.File, int64, int64, bool) error { return errors.ErrUnsupported }
