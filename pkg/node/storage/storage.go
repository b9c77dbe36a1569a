// Package storage gives claims a directory on the local node.
package storage

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/shell"
)

// Name is the provisioner's, for StorageClasses.
const Name = "lite.internal/local-path"

// Provisioner makes and deletes the directories directly under Dir.
type Provisioner struct {
	Dir      string
	Node     Node
	Registry Registry

	Client  typed.PersistentVolumeInterface
	Claims  corelisters.PersistentVolumeClaimLister
	Volumes corelisters.PersistentVolumeLister
	Events  record.EventRecorder
}

// Sync acts on what upstream's volume controller has marked for this provisioner.
func (p Provisioner) Sync(ctx context.Context) error {
	claims, err := p.Claims.List(labels.Everything())
	for _, claim := range claims {
		if !p.Node.isWantedBy(claim) {
			continue
		}
		if why := unsupported(claim); why != "" {
			p.Events.Event(claim, corev1.EventTypeWarning, "ProvisioningFailed", "a local directory cannot "+why+": leave that out of the claim")
		} else if failure := p.provision(ctx, claim); failure != nil {
			p.Events.Event(claim, corev1.EventTypeWarning, "ProvisioningFailed", failure.Error())
			err = errors.Join(err, failure)
		}
	}
	all, failure := p.Volumes.List(labels.Everything())
	for _, volume := range all {
		if p.Node.mayReclaim(volume) {
			if failure := p.reclaim(ctx, volume.Name); failure != nil {
				p.Events.Event(volume, corev1.EventTypeWarning, "VolumeFailedDelete", failure.Error())
				err = errors.Join(err, failure)
			}
		}
	}
	return errors.Join(err, failure)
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

func (p Provisioner) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	name := volumeName(claim)
	if _, err := p.Volumes.Get(name); err == nil {
		return nil
	}
	// The claim's name is for whoever looks for its data.
	base := name + "_" + claim.Namespace + "_" + claim.Name
	dir := filepath.Join(p.Dir, base[:min(len(base), 200)])
	// A pod may run as any user. The host's users are kept out by the directory above.
	if err := errors.Join(atomicfile.MkdirAll(dir, 0o700), os.Chmod(dir, 0o777)); err != nil {
		return err
	}
	return p.Registry.Create(ctx, claim, dir)
}

func (p Provisioner) reclaim(ctx context.Context, name string) error {
	// The policy may have become Retain since the cache heard of it.
	volume, err := p.Client.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && !p.Node.mayReclaim(volume) {
		return nil
	} else if err != nil {
		return err
	}
	dir := filepath.Clean(volume.Spec.Local.Path)
	if filepath.Dir(dir) != p.Dir || !strings.HasPrefix(filepath.Base(dir), name+"_") {
		return fmt.Errorf("%s is not a directory that lite made in %s: delete it and the volume yourself", dir, p.Dir)
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	return p.Registry.Delete(ctx, name)
}

// Mismatches compares the volumes with the directories, which a restore can
// part. It mends nothing, as a disk that is not mounted looks the same.
func (p Provisioner) Mismatches() (missing, orphaned []string) {
	entries, _ := os.ReadDir(p.Dir) // then all are missing
	for _, entry := range entries {
		name, _, _ := strings.Cut(entry.Name(), "_")
		// A directory is made a moment before its volume.
		if _, err := p.Volumes.Get(name); err != nil && strings.HasPrefix(name, "pvc-") && !isEmpty(filepath.Join(p.Dir, entry.Name())) {
			orphaned = append(orphaned, filepath.Join(p.Dir, entry.Name())+" belongs to no volume: move its data to a claim's directory, or delete it")
		}
	}
	all, _ := p.Volumes.List(labels.Everything()) // a cache's cannot fail
	for _, v := range all {
		if p.Node.has(v) && v.Status.Phase == corev1.VolumeBound {
			if _, err := os.Stat(v.Spec.Local.Path); err != nil {
				missing = append(missing, fmt.Sprintf("the directory of the volume %s is missing: put its data back, or start it empty with `install -d -m 777 %s`", v.Name, shell.Quote(v.Spec.Local.Path)))
			}
		}
	}
	slices.Sort(missing)
	return missing, orphaned
}

func isEmpty(dir string) bool {
	f, err := os.Open(dir)
	if err != nil {
		return true
	}
	defer func() { _ = f.Close() }()
	names, _ := f.Readdirnames(1)
	return len(names) == 0
}
