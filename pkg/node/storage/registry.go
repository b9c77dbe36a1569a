package storage

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/client-go/kubernetes"
	volumes "k8s.io/component-helpers/storage/volume"

	"github.com/lite/lite/pkg/nodes"
	"github.com/lite/lite/pkg/wellknown"
)

// Registry writes one node's PersistentVolumes. An agent's asks a server, as
// the right to write one would be the right to write all.
type Registry interface {
	// Create takes an empty dir for the refusal of a claim that was sent for its data.
	Create(ctx context.Context, claim *corev1.PersistentVolumeClaim, dir string) error
	Delete(ctx context.Context, name string) error
}

// Node is one that has volumes. They know it by its ID, whatever it is called later.
type Node struct {
	Name, ID string
	// Server is set if it also takes the claims that ask for no node.
	Server bool
}

func (n Node) affinity() *corev1.VolumeNodeAffinity { return nodes.Affinity(n.ID) }

func (n Node) isWantedBy(claim *corev1.PersistentVolumeClaim) bool {
	selected, provisioner := claim.Annotations[volumes.AnnSelectedNode], claim.Annotations[volumes.AnnStorageProvisioner]
	return claim.Spec.VolumeName == "" && claim.DeletionTimestamp == nil &&
		(provisioner == Name || provisioner == wellknown.RancherProvisioner) &&
		(selected == n.Name || selected == "" && n.Server && claim.Annotations[annotationSent] == "")
}

func (n Node) has(v *corev1.PersistentVolume) bool {
	return v.Annotations[volumes.AnnDynamicallyProvisioned] == Name && v.Spec.Local != nil &&
		equality.Semantic.DeepEqual(v.Spec.NodeAffinity, n.affinity())
}

func (n Node) mayReclaim(v *corev1.PersistentVolume) bool {
	return v.Status.Phase == corev1.VolumeReleased && v.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete &&
		v.Spec.ClaimRef != nil && n.has(v)
}

func volumeName(claim *corev1.PersistentVolumeClaim) string { return "pvc-" + string(claim.UID) }

// APIRegistry writes to the API, and refuses what is not its node's to ask.
type APIRegistry struct {
	Node   Node
	Client kubernetes.Interface
}

// Create succeeds if the volume exists.
func (r APIRegistry) Create(ctx context.Context, claim *corev1.PersistentVolumeClaim, dir string) error {
	if !r.Node.isWantedBy(claim) {
		return fmt.Errorf("the claim %s/%s does not wait for a volume on %s", claim.Namespace, claim.Name, r.Node.Name)
	}
	if dir == "" {
		claim = claim.DeepCopy()
		delete(claim.Annotations, volumes.AnnSelectedNode)
		claim.Annotations[annotationSent] = "false"
		_, err := r.Client.CoreV1().PersistentVolumeClaims(claim.Namespace).Update(ctx, claim, metav1.UpdateOptions{})
		return err
	}
	if kept, err := r.rebind(ctx, claim, dir); kept || err != nil {
		return err
	}
	annotations := map[string]string{volumes.AnnDynamicallyProvisioned: Name}
	if owner := claim.Annotations[AnnotationOwner]; owner != "" {
		annotations[AnnotationOwner] = owner
	}
	class, err := r.Client.StorageV1().StorageClasses().Get(ctx, volumes.GetPersistentVolumeClaimClass(claim), metav1.GetOptions{})
	if err != nil {
		return err
	}
	_, err = r.Client.CoreV1().PersistentVolumes().Create(ctx, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: volumeName(claim), Annotations: annotations},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: *claim.Spec.Resources.Requests.Storage()},
			AccessModes:                   claim.Spec.AccessModes,
			StorageClassName:              class.Name,
			MountOptions:                  class.MountOptions,
			PersistentVolumeReclaimPolicy: *class.ReclaimPolicy,
			PersistentVolumeSource:        corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: dir}},
			ClaimRef: &corev1.ObjectReference{
				APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID,
			},
			NodeAffinity: r.Node.affinity(),
		},
	}, metav1.CreateOptions{})
	return utilerrors.FilterOut(err, apierrors.IsAlreadyExists)
}

// rebind gives a claim the volume of dir, if that was kept when the claim's predecessor was deleted.
func (r APIRegistry) rebind(ctx context.Context, claim *corev1.PersistentVolumeClaim, dir string) (kept bool, err error) {
	client, name := r.Client.CoreV1().PersistentVolumes(), directory(dir).id()
	if name == volumeName(claim) {
		return false, nil
	}
	v, err := client.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	if !r.Node.has(v) || !isKeptFor(v, claim) && (v.Spec.ClaimRef == nil || v.Spec.ClaimRef.UID != claim.UID) {
		return false, fmt.Errorf("%s was not kept for the claim %s/%s", name, claim.Namespace, claim.Name)
	}
	// A directory fits any claim.
	grow(v, claim)
	v.Spec.AccessModes, v.Spec.StorageClassName = claim.Spec.AccessModes, volumes.GetPersistentVolumeClaimClass(claim)
	v.Spec.ClaimRef.UID, v.Spec.ClaimRef.ResourceVersion = claim.UID, ""
	metav1.SetMetaDataAnnotation(&v.ObjectMeta, AnnotationOwner, claim.Annotations[AnnotationOwner])
	_, err = client.Update(ctx, v, metav1.UpdateOptions{})
	return true, err
}

// Delete succeeds if the volume is gone.
func (r APIRegistry) Delete(ctx context.Context, name string) error {
	client := r.Client.CoreV1().PersistentVolumes()
	volume, err := client.Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		if !r.Node.mayReclaim(volume) {
			return fmt.Errorf("%s is not a released volume of %s", name, r.Node.Name)
		}
		if err := r.recordTrash(ctx, volume); err != nil {
			return err
		}
		err = client.Delete(ctx, name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &volume.UID}})
	}
	return utilerrors.FilterOut(err, apierrors.IsNotFound)
}
