package lastrun

import (
	"os"
	"strings"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/datadir"
)

// Refused records why a server did not get past its checks, or `lite status` would give an earlier
// server's cause. It leaves alone a directory that no server has used, or in which one runs.
func Refused(dir datadir.Dir, cause error) {
	if _, err := os.Lstat(dir.Join(datadir.FormatName)); dir == "" || err != nil {
		return
	}
	record := func() error {
		lock, err := dir.Lock()
		if err != nil {
			return err
		}
		defer func() { _ = lock.Unlock() }()
		return atomicfile.Write(dir.LastError(), []byte(strings.TrimSpace(cause.Error())+"\n"), 0o600)
	}
	// The caller reports the cause in any case.
	if dir.IsRoots() {
		_ = record() // another user who has only the keys cannot write here
	} else {
		_ = dir.AsOwner(record)
	}
}
