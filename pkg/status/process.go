package status

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/lite/lite/pkg/ioerr"
)

// spareDescriptors is about what one backup or renewal of the certificates needs at a time.
const spareDescriptors = 8

// DescriptorsProblem says so if a process has run out of file descriptors. Otherwise it is empty.
func DescriptorsProblem(pid int) string {
	if pid == os.Getpid() {
		if err := ioerr.OutOfDescriptors(); err != nil {
			return err.Error()
		}
	}
	limits, _ := os.ReadFile(fmt.Sprintf("/proc/%d/limits", pid)) // only Linux has these
	open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	_, rest, _ := strings.Cut(string(limits), "Max open files")
	soft, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	if limit, err := strconv.Atoi(soft); err == nil && len(open) > limit-spareDescriptors {
		return fmt.Sprintf("lite has run out of file descriptors, with %d of %d in use: %s", len(open), limit, ioerr.DescriptorsRemedy)
	}
	return ""
}

// LossProblem words datastore.Stats.Loss.
func LossProblem(loss string) string {
	return "writes were lost: " + loss + ": check what the cluster holds, then run `lite datastore acknowledge`"
}
