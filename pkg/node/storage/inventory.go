package storage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lite/lite/pkg/shell"
	"github.com/lite/lite/pkg/wellknown"
)

// Where a running node lists its directories, and takes the name of one to restore or discard.
const (
	ListPath    = "/lite/volumes"
	RestorePath = "/lite/volumes/restore"
	DiscardPath = "/lite/volumes/discard"
)

// State says what a directory is to the cluster.
type State string

// The states.
const (
	// InUse has a volume, Kept has one whose claim is gone, and Stopped one that is over its size on a short disk.
	InUse   State = "in-use"
	Kept    State = "kept"
	Stopped State = "stopped"
	// Missing is a volume with no directory, and Orphaned a directory with no volume.
	Missing  State = "missing"
	Orphaned State = "orphaned"
	Trashed  State = "trash"
)

// Entry is a line of `lite volumes list -o json`, so fields are only ever added.
type Entry struct {
	ID string `json:"id"`
	// Claim has the form NAMESPACE/NAME.
	Claim         string `json:"claim"`
	State         State  `json:"state"`
	Path          string `json:"path"`
	UsedBytes     int64  `json:"usedBytes"`
	CapacityBytes int64  `json:"capacityBytes,omitempty"`
	// These are for the trash. SecondsLeft passes only while lite runs.
	Deleted     time.Time `json:"deleted,omitzero"`
	SecondsLeft int64     `json:"secondsLeft,omitempty"`
}

func entryOf(dir directory, state State) Entry {
	return Entry{ID: dir.id(), Claim: dir.claimName(), State: state, Path: string(dir)}
}

// entries leaves out what takes the cluster's word unless known is set.
func (p *Provisioner) entries(known bool) []Entry {
	all := []Entry{}
	if known {
		for _, v := range p.own() {
			e := entryOf(directoryOf(v), InUse)
			e.ID, e.CapacityBytes = v.Name, capacityOf(v)
			switch {
			case directoryOf(v).missing():
				e.State = Missing
			case v.Status.Phase == corev1.VolumeReleased && !p.Node.mayReclaim(v) && isProvisioned(v):
				e.State = Kept
			case p.whyStopped(v.Name) != "":
				e.State = Stopped
			}
			all = append(all, e)
		}
		for _, dir := range p.orphans() {
			all = append(all, entryOf(dir, Orphaned))
		}
	}
	for _, t := range p.trash {
		e := entryOf(t.dir, Trashed)
		e.Deleted, e.SecondsLeft = t.Deleted, int64(max(p.Retention-t.Age, 0).Seconds())
		all = append(all, e)
	}
	return all
}

// List measures every directory. known says that the caches are filled.
func (p *Provisioner) List(known bool) []Entry {
	unlock := p.lock()
	all := p.entries(known)
	unlock()
	for i := range all {
		all[i].UsedBytes = directory(all[i].Path).usage()
	}
	return all
}

// find takes the ID of a directory that no claim has, or the name of a claim that has just one such.
func (p *Provisioner) find(name string, known bool) (Entry, error) {
	all := slices.DeleteFunc(p.entries(known), func(e Entry) bool { return e.ID != name && e.Claim != name })
	loose := slices.DeleteFunc(slices.Clone(all), func(e Entry) bool {
		return e.State != Trashed && e.State != Orphaned && e.State != Kept
	})
	switch {
	case len(loose) == 1:
		return loose[0], nil
	case len(loose) > 1:
		return Entry{}, fmt.Errorf("%d directories belong to %s: name one by its ID, which `lite volumes list` shows", len(loose), name)
	case len(all) > 0:
		return Entry{}, fmt.Errorf("%s has its volume, and nothing in the trash: its data goes there when you delete the claim", name)
	}
	return Entry{}, fmt.Errorf("this node has no data of %s: give an ID or a NAMESPACE/CLAIM that `lite volumes list` shows, "+
		"on the volume's own node", name)
}

// Discard erases a directory that no claim has, and says what it has done.
func (p *Provisioner) Discard(name string, known bool) (string, error) {
	unlock := p.lock()
	e, err := p.find(name, known)
	dir := directory(e.Path)
	t := p.trash.newest(func(t *trashed) bool { return t.dir == dir })
	if err == nil && t == nil {
		t, err = p.trash.add(dir, dir.claim(), "")
	}
	if err == nil {
		err = p.trash.markForErase(t)
	}
	unlock()
	if err != nil {
		return "", err
	}
	p.Log.Info("erasing the data of the claim " + e.Claim + ", as asked")
	return "erased " + e.ID + ", the data of the claim " + e.Claim, eraseMarked(p.roots())
}

// Restore gives a directory that no claim has back to its claim, and says what it has done. What the claim had goes to the trash.
func (p *Provisioner) Restore(ctx context.Context, name string) (string, error) {
	defer p.lock()()
	e, err := p.find(name, true)
	if err != nil {
		return "", err
	}
	source, volumes := directory(e.Path), p.own()
	move := source.moveTo
	if t := p.trash.newest(func(t *trashed) bool { return t.dir == source }); t != nil {
		move = func(target directory) error { return p.trash.take(t, target) }
	}
	if i := slices.IndexFunc(volumes, func(v *corev1.PersistentVolume) bool {
		return claimOf(v) == source.claim() && v.Status.Phase == corev1.VolumeBound && isProvisioned(v)
	}); i >= 0 {
		return p.swap(ctx, volumes[i], source, move)
	}

	// The claim takes the one orphan of its name.
	for _, other := range p.orphansOf(source.claim()) {
		if other != source {
			if _, err := p.trash.add(other, other.claim(), ""); err != nil {
				return "", err
			}
		}
	}
	if e.State != Orphaned {
		err = move(directoryIn(source.root(), "pvc-"+shortID(), source.claim()))
	}
	return "the next claim named " + e.Claim + " that gets a volume on this node takes that data", err
}

func (p *Provisioner) swap(ctx context.Context, v *corev1.PersistentVolume, source directory, move func(directory) error) (string, error) {
	dir, claim := directoryOf(v), v.Spec.ClaimRef
	if dir.root() != source.root() {
		return "", fmt.Errorf("the claim's volume is in %s now: stop its pods, and copy the data of %s into %s", dir.root(), source, dir)
	}
	pods, err := p.users(ctx, claim)
	if err != nil {
		return "", err
	}
	done := "the claim " + source.claimName() + " has that data again"
	if !dir.missing() {
		// Even an empty one may be mounted, and so is not removed.
		t, err := p.trash.add(dir, claimOf(v), v.Annotations[AnnotationOwner])
		if err != nil {
			return "", err
		}
		done += "; what it had is in the trash as " + t.dir.id()
	}
	if err := move(dir); err != nil {
		return "", err
	}
	p.Log.Info(done)
	// A pod keeps the directory that it was started with.
	for _, pod := range pods {
		if err := p.Client.Pods(claim.Namespace).Delete(ctx, pod, metav1.DeleteOptions{}); err != nil {
			return "", fmt.Errorf("%s, but the pod %s does not see it: delete that pod: %w", done, pod, err)
		}
		done += "; the pod " + pod + " is being replaced"
	}
	return done, nil
}

// users names the pods that have a claim mounted. It fails if nothing would replace one.
func (p *Provisioner) users(ctx context.Context, claim *corev1.ObjectReference) (names []string, err error) {
	pods, err := p.Client.Pods(claim.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + p.Node.Name})
	if err != nil {
		return nil, err
	}
	for _, pod := range pods.Items {
		switch {
		case !Mounts(&pod, claim.Name):
		case metav1.GetControllerOf(&pod) == nil && pod.Labels[wellknown.LabelManaged] == "":
			return nil, errors.New("the pod " + pod.Name + " uses the claim, and nothing would replace it: delete that pod first")
		default:
			names = append(names, pod.Name)
		}
	}
	return names, nil
}

// Report returns what needs a person, and what is worth knowing.
func (p *Provisioner) Report() (problems, warnings []string) {
	problems, warnings = p.monitor.read().report()
	orphans := map[string][]directory{}
	for _, dir := range p.orphans() {
		orphans[dir.claim()] = append(orphans[dir.claim()], dir)
	}
	ambiguous := func(claim string, more ...directory) bool {
		dirs := append(more, orphans[claim]...)
		if len(dirs) > 1 {
			problems = append(problems, ambiguity(dirs))
			delete(orphans, claim)
		}
		return len(dirs) > 1
	}
	for _, claim := range p.waiting() {
		ambiguous(wellknown.ClaimLabel(claim.Namespace, claim.Name))
	}
	for _, v := range p.own() {
		dir := directoryOf(v)
		if v.Status.Phase != corev1.VolumeBound || !dir.missing() {
			continue
		}
		// The trash is read afresh, as a status must not wait for the lock.
		trash, own := readTrash(p.roots()), []directory{}
		if t := trash.newest(func(t *trashed) bool { return t.Volume == v.Name }); t != nil {
			own = append(own, t.dir)
		}
		if ambiguous(claimOf(v), own...) {
			continue
		}
		remedy := "mount its disk, put its data back"
		if t := trash.newest(func(t *trashed) bool { return t.dir.claim() == claimOf(v) }); t != nil {
			remedy = "take its claim's data from the trash with `lite volumes restore " + t.dir.id() + "`"
		}
		problems = append(problems,
			fmt.Sprintf("the directory of the volume %s is missing: %s, or start it empty with `install -d -m 777 %s`",
				v.Name, remedy, shell.Quote(string(dir))))
	}
	for _, claim := range slices.Sorted(maps.Keys(orphans)) {
		for _, dir := range orphans[claim] {
			warnings = append(warnings, fmt.Sprintf("%s belongs to no volume: give it to its claim with `lite volumes restore %s`, "+
				"or erase it with `lite volumes discard %[2]s`", dir, dir.id()))
		}
	}
	return problems, warnings
}

// MissingClaims lists, as by wellknown.ClaimLabel, the claims whose directories this node should have and has not.
func (n Node) MissingClaims(volumes []*corev1.PersistentVolume) (claims []string) {
	for _, v := range volumes {
		if n.has(v) && isProvisioned(v) && v.Status.Phase == corev1.VolumeBound && directoryOf(v).missing() {
			claims = append(claims, claimOf(v))
		}
	}
	slices.Sort(claims)
	return claims
}
