package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
)

const (
	mib = 1 << 20
	// The disks are looked at as often as a writer of fastestWrite bytes a second calls for.
	fastestWrite        = 200 * mib
	shortestGap, maxGap = 200 * time.Millisecond, 10 * time.Second
	// measureEvery bounds the walks over the volumes of a disk that stays short.
	measureEvery = time.Minute
	// saveAgeEvery is how much of an entry's age a power cut can lose.
	saveAgeEvery = 10 * time.Minute
	// putBackTime is how long a new entry is spared, as its claim may be on its way back.
	putBackTime = 10 * time.Minute
)

// space is that of one disk, in bytes.
type space struct{ free, total int64 }

func spaceOf(dir string) (space, error) {
	var fs unix.Statfs_t
	err := unix.Statfs(dir, &fs)
	return space{int64(fs.Bavail) * int64(fs.Bsize), int64(fs.Blocks) * int64(fs.Bsize)}, err //nolint:unconvert // they are narrower on arm
}

// mark is a percentage of the disk, raised for a small one to keep clear of the datastore's reserve.
// The kubelet evicts any pod below 5 %.
func (s space) mark(percent int64) int64 {
	return max(s.total*percent/100, min(percent*8*mib, s.total*percent*3/100))
}

// Below low, the trash is emptied. Below short, a pod is stopped. Below critical, the newest trash goes too.
func (s space) low() bool      { return s.free < s.mark(10) }
func (s space) short() bool    { return s.free < s.mark(8) }
func (s space) critical() bool { return s.free < s.mark(6) }

// guard is the state of the watch on the disks.
type guard struct {
	mu      sync.Mutex
	running bool
	// stopped holds, by volume, why its pods may not run.
	stopped map[string]string
	// failure is why the trash could not be emptied.
	failure error

	// Only the watch uses these. measured is by storage directory.
	measured map[string]measurement
	aged     time.Time
}

type measurement struct {
	at   time.Time
	free int64
	used map[string]int64
}

// watchDisks makes sure that the watch runs. It ends by itself when there are no volumes and no trash.
func (p *Provisioner) watchDisks(ctx context.Context) {
	g := &p.guard
	if g.running {
		return
	}
	g.running, g.aged, g.measured = true, time.Now(), map[string]measurement{}
	go func() {
		for first := true; ; first = false {
			gap, needed := p.look(ctx, first)
			if !needed {
				return
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(gap):
			}
		}
	}()
}

func (p *Provisioner) look(ctx context.Context, first bool) (gap time.Duration, needed bool) {
	gap, failure := maxGap, p.expire()
	if first || p.guard.failure != nil {
		failure = cmp.Or(failure, sweep(p.Roots))
	}
	volumes := p.own()
	for _, root := range p.Roots {
		disk, err := spaceOf(root)
		for erased := true; err == nil && disk.low() && erased; disk, err = spaceOf(root) {
			var refused error
			erased, refused = p.evict(root, disk)
			failure = cmp.Or(failure, refused)
		}
		if err != nil {
			continue
		}
		p.confine(ctx, root, disk, slices.DeleteFunc(slices.Clone(volumes), func(v *corev1.PersistentVolume) bool { return directoryOf(v).root() != root }))
		gap = min(gap, max(time.Duration((disk.free-disk.mark(8))/(fastestWrite/1000))*time.Millisecond, shortestGap))
	}
	p.guard.mu.Lock()
	maps.DeleteFunc(p.guard.stopped, func(name, _ string) bool {
		return !slices.ContainsFunc(volumes, func(v *corev1.PersistentVolume) bool { return v.Name == name })
	})
	p.guard.failure = failure
	p.guard.mu.Unlock()

	defer p.lock()()
	p.guard.running = len(p.own()) > 0 || len(p.trash) > 0
	return gap, p.guard.running
}

// expire ages the trash, and erases what has been there for long enough.
func (p *Provisioner) expire() (err error) {
	unlock := p.lock()
	passed, expired := time.Since(p.guard.aged), false
	p.guard.aged = time.Now()
	for _, t := range slices.Clone(p.trash) {
		before := t.Age
		// A new entry has not been there since the last look.
		switch t.Age += min(passed, max(time.Since(t.added), 0)); {
		case t.Age >= p.Retention:
			p.Log.Info("erasing the data of the claim " + t.dir.claimName() + ", as its time in the trash is over")
			err, expired = cmp.Or(p.trash.doom(t), err), true
		case t.Age/saveAgeEvery != before/saveAgeEvery:
			_ = t.save() // then it is kept for longer
		}
	}
	if unlock(); expired {
		return cmp.Or(err, sweep(p.Roots))
	}
	return err
}

// evict erases the oldest entry in a directory's trash, and reports whether it did.
func (p *Provisioner) evict(root string, disk space) (erased bool, err error) {
	unlock := p.lock()
	var oldest *trashed
	for _, t := range p.trash {
		if t.dir.root() == root && (t.Age >= putBackTime || disk.critical()) {
			oldest = t
		}
	}
	if oldest == nil {
		unlock()
		return false, nil
	}
	p.Log.Warn(fmt.Sprintf("erasing the data of the claim %s from the trash early, as the disk has only %s free", oldest.dir.claimName(), size(disk.free)))
	err = p.trash.doom(oldest)
	if unlock(); err == nil {
		err = sweep(p.Roots)
	}
	return err == nil, err
}

// confine stops the pods of the volume that is furthest over its size while its disk is short, and lets them run again.
func (p *Provisioner) confine(ctx context.Context, root string, disk space, volumes []*corev1.PersistentVolume) {
	g := &p.guard
	last, measured := g.measured[root]
	switch {
	case !disk.low():
		delete(g.measured, root)
		for _, v := range volumes {
			p.release(v)
		}
		return
	case !measured && !disk.short():
		return
	case measured && time.Since(last.at) < measureEvery && max(disk.free-last.free, last.free-disk.free) < disk.total/200 && !p.resized(volumes, last):
		return
	}

	now := measurement{time.Now(), disk.free, map[string]int64{}}
	var worst *corev1.PersistentVolume
	excess := func(v *corev1.PersistentVolume) int64 { return now.used[v.Name] - capacityOf(v) }
	anyStopped := slices.ContainsFunc(volumes, func(v *corev1.PersistentVolume) bool { return p.whyStopped(v.Name) != "" })
	for _, v := range volumes {
		now.used[v.Name] = directoryOf(v).usage()
		switch {
		case excess(v) <= 0:
			p.release(v)
		case v.Status.Phase != corev1.VolumeBound || p.whyStopped(v.Name) != "":
		case anyStopped && now.used[v.Name] <= last.used[v.Name]:
			// To stop one that no longer grows as well would gain nothing.
		case worst == nil || excess(v) > excess(worst):
			worst = v
		}
	}
	g.measured[root] = now
	if worst != nil && disk.short() {
		p.stop(ctx, worst, now.used[worst.Name], disk)
	}
}

// resized reports whether a stopped volume has been given room for what it had.
func (p *Provisioner) resized(volumes []*corev1.PersistentVolume, last measurement) bool {
	return slices.ContainsFunc(volumes, func(v *corev1.PersistentVolume) bool {
		return p.whyStopped(v.Name) != "" && last.used[v.Name] <= capacityOf(v)
	})
}

func capacityOf(v *corev1.PersistentVolume) int64 { return v.Spec.Capacity.Storage().Value() }

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

func (p *Provisioner) stop(ctx context.Context, v *corev1.PersistentVolume, used int64, disk space) {
	why := fmt.Sprintf("the claim %s/%s holds %s, but asked for %s, and the disk has only %s free: delete files in %s, or make room elsewhere",
		v.Spec.ClaimRef.Namespace, v.Spec.ClaimRef.Name, size(used), size(capacityOf(v)), size(disk.free), directoryOf(v))
	// No container may start between the list and the stops.
	p.setStopped(v.Name, "no pod may use its volume, as "+why)
	pods, err := p.StopPods(ctx, v.Name)
	if err != nil {
		p.Log.Warn("cannot stop the pods that fill the disk", "volume", v.Name, "err", err)
		p.setStopped(v.Name, "")
		delete(p.guard.measured, directoryOf(v).root())
		return
	}
	if len(pods) > 0 {
		p.setStopped(v.Name, "lite has stopped the pod "+strings.Join(pods, ", ")+", as "+why)
	}
	p.Log.Warn(p.whyStopped(v.Name))
	p.Events.Event(v.Spec.ClaimRef, corev1.EventTypeWarning, "VolumeOverSize", p.whyStopped(v.Name))
}

func (p *Provisioner) release(v *corev1.PersistentVolume) {
	if p.whyStopped(v.Name) != "" {
		p.setStopped(v.Name, "")
		p.Log.Info("pods may use the volume again", "claim", directoryOf(v).claimName())
	}
}

func (p *Provisioner) setStopped(volume, why string) {
	g := &p.guard
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stopped == nil {
		g.stopped = map[string]string{}
	}
	if g.stopped[volume] = why; why == "" {
		delete(g.stopped, volume)
	}
}

func (p *Provisioner) whyStopped(volume string) string {
	p.guard.mu.Lock()
	defer p.guard.mu.Unlock()
	return p.guard.stopped[volume]
}

// Admit refuses a container that mounts a path of a stopped volume. The kubelet's paths have the volume's name in them.
func (p *Provisioner) Admit(hostPath string) error {
	for _, name := range strings.Split(hostPath, string(filepath.Separator)) {
		if why := p.whyStopped(name); why != "" {
			return errors.New(why)
		}
	}
	return nil
}
