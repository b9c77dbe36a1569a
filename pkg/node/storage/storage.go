// Package storage gives claims a directory on the local node, and keeps their data through mistakes.
package storage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/wellknown"
)

// Name is the provisioner's, for StorageClasses.
const Name = wellknown.Provisioner

// Provisioner looks after the directories directly under the storage directories.
type Provisioner struct {
	// Dir is where new volumes go. RootsFile lists the directories that have had one.
	Dir, RootsFile string
	// KubeletDir is on the disk that the kubelet watches.
	KubeletDir string
	Retention  time.Duration
	Node       Node
	Registry   Registry

	Client  typed.CoreV1Interface
	Claims  corelisters.PersistentVolumeClaimLister
	Volumes corelisters.PersistentVolumeLister
	Events  record.EventRecorder
	Log     *slog.Logger
	// StopPods stops the containers that have a volume mounted, and names their pods.
	StopPods func(ctx context.Context, volume string) ([]string, error)

	// mu is held while directories are moved.
	mu sync.Mutex
	// trash is read by the first lock.
	trash  trash
	loaded bool
	// recorded is set once RootsFile has knownRoots.
	recorded   bool
	knownRoots atomic.Pointer[[]string]
	monitor    monitor
}

func (p *Provisioner) lock() (unlock func()) {
	p.mu.Lock()
	if !p.loaded {
		p.trash, p.loaded = readTrash(p.roots()), true
	}
	return p.mu.Unlock
}

// own lists the node's volumes.
func (p *Provisioner) own() []*corev1.PersistentVolume {
	all, _ := p.Volumes.List(labels.Everything()) // a cache's cannot fail
	all = slices.DeleteFunc(all, func(v *corev1.PersistentVolume) bool { return !p.Node.has(v) })
	slices.SortFunc(all, func(a, b *corev1.PersistentVolume) int { return strings.Compare(a.Name, b.Name) })
	return all
}

func (p *Provisioner) waiting() []*corev1.PersistentVolumeClaim {
	all, _ := p.Claims.List(labels.Everything()) // a cache's cannot fail
	return slices.DeleteFunc(all, func(c *corev1.PersistentVolumeClaim) bool { return !p.Node.isWantedBy(c) })
}

// orphans lists the directories with data that no volume has, as after the restore of an older backup.
func (p *Provisioner) orphans() (orphans []directory) {
	taken := sets.New[directory]()
	volumes, _ := p.Volumes.List(labels.Everything()) // a cache's cannot fail
	for _, v := range volumes {
		if v.Spec.Local != nil {
			taken.Insert(directoryOf(v))
		} else if v.Spec.HostPath != nil {
			taken.Insert(directory(strings.TrimSuffix(v.Spec.HostPath.Path, "/")))
		}
	}
	// A directory is made a moment before its volume.
	claims, _ := p.Claims.List(labels.Everything()) // as above
	making := sets.New[string]()
	for _, claim := range claims {
		if claim.Status.Phase != corev1.ClaimLost {
			making.Insert(volumeName(claim))
		}
	}
	for _, root := range p.roots() {
		for _, dir := range directoriesIn(root, "pvc-") {
			if !taken.Has(dir) && !making.Has(dir.id()) && !dir.empty() {
				orphans = append(orphans, dir)
			}
		}
	}
	return orphans
}

func (p *Provisioner) orphansOf(claim string) []directory {
	return slices.DeleteFunc(p.orphans(), func(dir directory) bool { return dir.claim() != claim })
}

// Sync acts on what upstream's volume controller has marked for this provisioner.
func (p *Provisioner) Sync(ctx context.Context) (err error) {
	defer p.lock()()
	volumes := p.own()
	err = p.learnRoots(volumes)
	for _, volume := range volumes {
		if p.Node.mayReclaim(volume) {
			if failure := p.reclaim(ctx, volume.Name); failure != nil {
				p.Events.Event(volume, corev1.EventTypeWarning, "VolumeFailedDelete", failure.Error())
				err = errors.Join(err, failure)
			}
		} else if volume.Status.Phase == corev1.VolumeBound && isProvisioned(volume) && directoryOf(volume).missing() {
			err = errors.Join(err, p.recoverDirectory(volume))
		}
	}
	for _, claim := range p.waiting() {
		if why := unsupported(claim); why != "" {
			p.Events.Event(claim, corev1.EventTypeWarning, "ProvisioningFailed",
				"a local directory cannot "+why+": leave that out of the claim")
		} else if failure := p.provision(ctx, claim, volumes); failure != nil {
			p.Events.Event(claim, corev1.EventTypeWarning, "ProvisioningFailed", failure.Error())
			err = errors.Join(err, failure)
		}
	}
	if len(volumes) > 0 || len(p.trash) > 0 {
		p.watchDisks(ctx)
	}
	return err
}

func unsupported(claim *corev1.PersistentVolumeClaim) string {
	switch spec := claim.Spec; {
	case spec.VolumeMode != nil && *spec.VolumeMode != corev1.PersistentVolumeFilesystem:
		return "have volumeMode " + string(*spec.VolumeMode)
	case spec.DataSource != nil || spec.DataSourceRef != nil:
		return "be filled from a dataSource"
	case spec.Selector != nil:
		return "match a selector"
	}
	return ""
}

func (p *Provisioner) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim, volumes []*corev1.PersistentVolume) error {
	name, label := volumeName(claim), wellknown.ClaimLabel(claim.Namespace, claim.Name)
	for _, v := range volumes {
		switch {
		case v.Spec.ClaimRef != nil && v.Spec.ClaimRef.UID == claim.UID:
			return nil
		case claimOf(v) != label || !isSuccessor(claim, v.Annotations[AnnotationOwner]):
		case isKeptFor(v, claim) && isProvisioned(v) && !directoryOf(v).missing():
			return p.Registry.Create(ctx, claim, v.Spec.Local.Path)
		case v.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete && isProvisioned(v):
			// Its data is about to reach the trash, which calls for another Sync.
			return nil
		}
	}
	for _, root := range p.roots() {
		if dir := directoryIn(root, name, label); !dir.missing() {
			return p.Registry.Create(ctx, claim, string(dir))
		}
	}
	dir, err := p.fill(claim, name, label)
	if err != nil {
		return err
	}
	return p.Registry.Create(ctx, claim, string(dir))
}

// fill makes a new claim's directory: from the data that is rightly its own, or else empty.
// It makes none for a claim that came only for such data.
func (p *Provisioner) fill(claim *corev1.PersistentVolumeClaim, name, label string) (directory, error) {
	orphans := p.orphansOf(label)
	last := p.trash.newest(func(t *trashed) bool { return t.dir.claim() == label })
	switch {
	case len(orphans) > 1:
		return "", errors.New(ambiguity(orphans))
	case len(orphans) == 1:
		dir := directoryIn(orphans[0].root(), name, label)
		return dir, p.announce(claim, orphans[0].moveTo(dir), "Adopted", "takes the data of "+string(orphans[0])+", which had no volume")
	case last != nil && isSuccessor(claim, last.Owner):
		dir := directoryIn(last.dir.root(), name, label)
		return dir, p.announce(claim, p.trash.take(last, dir), "Restored", "was put back by lite, and gets its data back from the trash")
	case claim.Annotations[annotationSent] == "true":
		return "", nil
	}
	dir := directoryIn(p.Dir, name, label)
	// A pod may run as any user. The host's users are kept out by the directory above.
	return dir, errors.Join(atomicfile.MkdirAll(string(dir), 0o700), os.Chmod(string(dir), 0o777))
}

func ambiguity(orphans []directory) string {
	var ids []string
	for _, dir := range orphans {
		ids = append(ids, dir.id())
	}
	return fmt.Sprintf("the claim %s waits, as %d directories may hold its data (%s): see `lite volumes list` on its node, "+
		"and choose one with `lite volumes restore ID`", orphans[0].claimName(), len(ids), strings.Join(ids, ", "))
}

// announce tells what has become of a claim's data, unless that has failed.
func (p *Provisioner) announce(claim *corev1.PersistentVolumeClaim, err error, reason, message string) error {
	if err == nil {
		p.Log.Info("the claim " + claim.Namespace + "/" + claim.Name + " " + message)
		p.Events.Event(claim, corev1.EventTypeNormal, reason, "the claim "+message)
	}
	return err
}

// recoverDirectory looks for the data of a volume that a restore has brought back. It makes no directory, as a disk that is not
// mounted looks the same.
func (p *Provisioner) recoverDirectory(v *corev1.PersistentVolume) error {
	claim, err := p.Claims.PersistentVolumeClaims(v.Spec.ClaimRef.Namespace).Get(v.Spec.ClaimRef.Name)
	if err != nil || claim.UID != v.Spec.ClaimRef.UID {
		return nil
	}
	switch orphans, own := p.orphansOf(claimOf(v)), p.trash.newest(func(t *trashed) bool { return t.Volume == v.Name }); {
	case len(orphans) == 1 && own == nil:
		return p.announce(claim, orphans[0].moveTo(directoryOf(v)), "Adopted",
			"takes the data of "+string(orphans[0])+", which had no volume")
	case len(orphans) == 0 && own != nil:
		return p.announce(claim, p.trash.take(own, directoryOf(v)), "Restored",
			"has its volume again, and gets its data back from the trash")
	}
	return nil
}

func (p *Provisioner) reclaim(ctx context.Context, name string) error {
	// The policy may have become Retain since the cache heard of it.
	volume, err := p.Client.PersistentVolumes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && !p.Node.mayReclaim(volume) {
		return nil
	} else if err != nil {
		return err
	}
	dir := directoryOf(volume)
	if !isProvisioned(volume) {
		return fmt.Errorf("%s is not a directory that lite made, so it stays: delete the volume yourself", dir)
	}
	if err := p.discard(dir, claimOf(volume), volume.Annotations[AnnotationOwner]); err != nil {
		return err
	}
	return p.Registry.Delete(ctx, name)
}

// discard moves a directory to the trash, if it has anything.
func (p *Provisioner) discard(dir directory, claim, owner string) error {
	switch {
	case dir.missing():
		return nil
	case dir.empty():
		return os.Remove(string(dir))
	case p.Retention == 0:
		p.Log.Info("erasing the data of the claim " + dir.claimName() + ", as volume-trash-retention is 0")
		return os.RemoveAll(string(dir))
	}
	t, err := p.trash.add(dir, claim, owner)
	if err == nil {
		p.Log.Warn(fmt.Sprintf("the data of the claim %s is in the trash for %v: `lite volumes restore %s` brings it back",
			t.dir.claimName(), p.Retention, t.dir.id()))
	}
	return err
}
