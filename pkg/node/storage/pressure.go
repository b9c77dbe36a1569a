package storage

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// measureEvery bounds the walks over the volumes of a disk that stays as low as it is.
const measureEvery = time.Minute

// stop is why a volume's pods may not run.
type stop struct {
	why string
	// overSize means that it ends when the volume is within its size.
	overSize bool
}

type measurement struct {
	at      time.Time
	disk    space
	used    map[string]int64
	largest *corev1.PersistentVolume
}

func measure(disk space, volumes []*corev1.PersistentVolume) measurement {
	m := measurement{time.Now(), disk, map[string]int64{}, volumes[0]}
	for _, v := range volumes {
		m.used[v.Name] = directoryOf(v).usage()
		if m.used[v.Name] > m.used[m.largest.Name] {
			m.largest = v
		}
	}
	return m
}

func capacityOf(v *corev1.PersistentVolume) int64 { return v.Spec.Capacity.Storage().Value() }

// relievePressure stops the pods that fill a disk, and lets them run again.
func (p *Provisioner) relievePressure(ctx context.Context, root string, disk space, volumes []*corev1.PersistentVolume) {
	state := p.monitor.read()
	last, measured := state.measured[root]
	if !disk.below(lowThreshold) || len(volumes) == 0 {
		p.monitor.update(func(s *monitorState) { delete(s.measured, root) })
		for _, v := range volumes {
			p.release(v)
		}
		return
	}
	now := last
	if moved := max(disk.free-last.disk.free, last.disk.free-disk.free); !measured ||
		time.Since(last.at) >= measureEvery || moved >= disk.threshold(1)/2 {
		now = measure(disk, volumes)
		p.monitor.update(func(s *monitorState) { s.measured[root] = now })
	}
	for _, v := range volumes {
		if state.stopped[v.Name].overSize && now.used[v.Name] <= capacityOf(v) {
			p.release(v)
		}
	}
	if v := volumeToStop(volumes, disk, last, now, p.monitor.read().stopped); v != nil {
		p.stop(ctx, v, now.used[v.Name], disk)
	}
}

// volumeToStop picks the volume to stop, if any: the one that is furthest over its size or, as a claim may well ask for more
// than the disk has, the one that grows fastest.
func volumeToStop(
	volumes []*corev1.PersistentVolume, disk space, last, now measurement, stopped map[string]stop,
) (worst *corev1.PersistentVolume) {
	anyStopped := slices.ContainsFunc(volumes, func(v *corev1.PersistentVolume) bool { return stopped[v.Name].why != "" })
	excess := func(v *corev1.PersistentVolume) int64 { return now.used[v.Name] - capacityOf(v) }
	growth := func(v *corev1.PersistentVolume) int64 {
		if before, known := last.used[v.Name]; known {
			return now.used[v.Name] - before
		}
		return 0
	}
	lost := last.disk.free - now.disk.free
	running := slices.DeleteFunc(slices.Clone(volumes), func(v *corev1.PersistentVolume) bool {
		return v.Status.Phase != corev1.VolumeBound || stopped[v.Name].why != ""
	})
	for _, v := range running {
		// One that does not grow is to blame only if it has taken much of the room that is missing.
		blamed := growth(v) >= max(lost/10, 1) || !anyStopped && excess(v) >= (disk.threshold(lowThreshold)-disk.free)/2
		if disk.below(shortThreshold) && excess(v) > 0 && blamed && (worst == nil || excess(v) > excess(worst)) {
			worst = v
		}
	}
	if worst != nil || !disk.below(criticalThreshold) {
		return worst
	}
	for _, v := range running {
		if growth(v) >= max(lost/2, mib) && (worst == nil || growth(v) > growth(worst)) {
			worst = v
		}
	}
	return worst
}

func (p *Provisioner) stop(ctx context.Context, v *corev1.PersistentVolume, used int64, disk space) {
	fault, overSize := "and keeps growing", used > capacityOf(v)
	if overSize {
		fault = "but asked for " + size(capacityOf(v))
	}
	why := fmt.Sprintf("the claim %s/%s holds %s, %s, and the disk had only %s free: delete files in %s, or make room elsewhere",
		v.Spec.ClaimRef.Namespace, v.Spec.ClaimRef.Name, size(used), fault, size(disk.free), directoryOf(v))
	set := func(text string) {
		p.monitor.update(func(s *monitorState) { s.stopped[v.Name] = stop{text, overSize} })
	}
	// No container may start between the list and the stops.
	set("no pod may use its volume, as " + why)
	pods, err := p.StopPods(ctx, v.Name)
	if err != nil {
		p.Log.Warn("cannot stop the pods that fill the disk", "volume", v.Name, "err", err)
	}
	switch {
	case len(pods) > 0:
		set("lite has stopped the pod " + strings.Join(pods, ", ") + ", as " + why)
	case err != nil:
		// The next look tries again.
		p.monitor.update(func(s *monitorState) { delete(s.stopped, v.Name) })
		return
	}
	p.Log.Warn(p.whyStopped(v.Name))
	p.Events.Event(v.Spec.ClaimRef, corev1.EventTypeWarning, "VolumeStopped", p.whyStopped(v.Name))
}

func (p *Provisioner) release(v *corev1.PersistentVolume) {
	if p.whyStopped(v.Name) != "" {
		p.monitor.update(func(s *monitorState) { delete(s.stopped, v.Name) })
		p.Log.Info("pods may use the volume again", "claim", directoryOf(v).claimName())
	}
}

func (p *Provisioner) whyStopped(volume string) string {
	p.monitor.mu.Lock()
	defer p.monitor.mu.Unlock()
	return p.monitor.state.stopped[volume].why
}

// Admit refuses a container that mounts a path of a stopped volume. The kubelet's paths have the volume's name in them.
func (p *Provisioner) Admit(hostPath string) error {
	for name := range strings.SplitSeq(hostPath, string(filepath.Separator)) {
		if why := p.whyStopped(name); why != "" {
			return errors.New(why)
		}
	}
	return nil
}
