package storage

import (
	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/hostfs"
)

const mib = 1 << 20

// space is that of one disk, in bytes.
type space struct {
	free, total int64
	// own is set for a disk that the volumes do not share with the kubelet.
	own bool
}

func spaceOf(dir, kubeletDir string) (space, error) {
	var here, node unix.Stat_t
	own := unix.Stat(dir, &here) == nil && unix.Stat(kubeletDir, &node) == nil && here.Dev != node.Dev
	disk, err := hostfs.SpaceOf(dir)
	return space{disk.Free, disk.Total, own}, err
}

// threshold is a percentage of the disk, since the kubelet evicts any pod below 5 %. It is raised for a small disk, to keep
// clear of the datastore's reserve, and capped for a large one that the kubelet does not watch.
func (s space) threshold(percent int64) int64 {
	threshold := max(s.total*percent/100, min(percent*8*mib, s.total*percent*3/100))
	if s.own {
		return min(threshold, percent*128*mib)
	}
	return threshold
}

// Below lowThreshold, the trash is emptied.
// Below shortThreshold, a volume over its size is stopped, and below criticalThreshold one that grows.
const lowThreshold, shortThreshold, criticalThreshold = 10, 8, 6

func (s space) below(percent int64) bool { return s.free < s.threshold(percent) }

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
