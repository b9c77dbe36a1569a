package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/lite/lite/pkg/atomicfile"
)

// Format is the layout version that this build writes, and the newest it opens.
const Format = 1

// CheckFormat refuses a directory that this build would misread. It writes nothing.
func (d Dir) CheckFormat() error {
	text, err := os.ReadFile(d.formatFile())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return d.unusable(err)
	}
	format, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || format < 1 {
		return fmt.Errorf("%s does not hold a format version: if this lite (format %d) wrote the directory, "+
			"delete that one file and start again", d.formatFile(), Format)
	}
	if format > Format {
		return fmt.Errorf("data directory %s has format %d, and this lite reads formats up to %d: run the newer lite that wrote it, "+
			"or pass another --data-dir", d, format, Format)
	}
	return nil
}

// Outdated reports whether the directory has an older format than this build writes.
func (d Dir) Outdated() bool {
	text, _ := os.ReadFile(d.formatFile()) // CheckFormat has the error
	format, err := strconv.Atoi(strings.TrimSpace(string(text)))
	return err == nil && format < Format
}

// Stamp records this build's format, which an older lite may then refuse. The caller holds the lock.
func (d Dir) Stamp() error {
	return atomicfile.Write(d.formatFile(), fmt.Appendf(nil, "%d\n", Format), 0o600)
}
