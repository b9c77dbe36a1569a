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
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/client-go/tools/record"
	volumes "k8s.io/component-helpers/storage/volume"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/shell"
)

// Name is the provisioner's, for StorageClasses.
const Name = "lite.internal/local-path"

// Provisioner makes and deletes the directories directly under Dir.
type Provisioner struct {
	Dir, NodeName string
	// Node selects the node, whatever it is called later.
	Node corev1.NodeSelectorRequirement

	Client  typed.PersistentVolumeInterface
	Claims  corelisters.PersistentVolumeClaimLister
	Volumes corelisters.PersistentVolumeLister
	Classes storagelisters.StorageClassLister
	Events  record.EventRecorder
}

// Sync acts on what upstream's volume controller has marked for this provisioner.
func (p Provisioner) Sync(ctx context.Context) error {
	claims, err := p.Claims.List(labels.Everything())
	for _, claim := range claims {
		selected := claim.Annotations[volumes.AnnSelectedNode]
		if claim.Spec.VolumeName != "" || claim.DeletionTimestamp != nil || claim.Annotations[volumes.AnnStorageProvisioner] != Name || selected != "" && selected != p.NodeName {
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
		if isDue(volume) {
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
	name := "pvc-" + string(claim.UID)
	if _, err := p.Volumes.Get(name); err == nil {
		return nil
	}
	class, err := p.Classes.Get(volumes.GetPersistentVolumeClaimClass(claim))
	if err != nil {
		return err
	}
	// The claim's name is for whoever looks for its data.
	base := name + "_" + claim.Namespace + "_" + claim.Name
	dir := filepath.Join(p.Dir, base[:min(len(base), 200)])
	// A pod may run as any user. The host's users are kept out by the directory above.
	if err := errors.Join(atomicfile.MkdirAll(dir, 0o700), os.Chmod(dir, 0o777)); err != nil {
		return err
	}
	_, err = p.Client.Create(ctx, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{volumes.AnnDynamicallyProvisioned: Name}},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: *claim.Spec.Resources.Requests.Storage()},
			AccessModes:                   claim.Spec.AccessModes,
			StorageClassName:              class.Name,
			MountOptions:                  class.MountOptions,
			PersistentVolumeReclaimPolicy: *class.ReclaimPolicy,
			PersistentVolumeSource:        corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: dir}},
			ClaimRef:                      &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{p.Node},
			}}}},
		},
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func isDue(v *corev1.PersistentVolume) bool {
	return v.Annotations[volumes.AnnDynamicallyProvisioned] == Name && v.Spec.Local != nil && v.Spec.ClaimRef != nil &&
		v.Status.Phase == corev1.VolumeReleased && v.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
}

func (p Provisioner) reclaim(ctx context.Context, name string) error {
	// The policy may have become Retain since the cache heard of it.
	volume, err := p.Client.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && !isDue(volume) {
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
	if err := p.Client.Delete(ctx, name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &volume.UID}}); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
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
		if v.Annotations[volumes.AnnDynamicallyProvisioned] == Name && v.Spec.Local != nil && v.Status.Phase == corev1.VolumeBound {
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
