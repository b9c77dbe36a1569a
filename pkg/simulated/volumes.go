package simulated

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-helpers/storage/volume"

	"github.com/lite/lite/pkg/nodes"
)

const defaultClassAnnotation = "storageclass.kubernetes.io/is-default-class"

// ensureStorageClass adds a class, which is the default unless another already is.
func (n *Node) ensureStorageClass(ctx context.Context) error {
	classes, err := n.informers.Storage().V1().StorageClasses().Lister().List(labels.Everything())
	if err != nil || slices.ContainsFunc(classes, func(c *storagev1.StorageClass) bool { return c.Name == Name }) {
		return err
	}
	class := &storagev1.StorageClass{
		ObjectMeta:  metav1.ObjectMeta{Name: Name, Labels: map[string]string{nodes.SimulatedLabel: "true"}},
		Provisioner: nodes.SimulatedLabel,
	}
	if !slices.ContainsFunc(classes, func(c *storagev1.StorageClass) bool { return c.Annotations[defaultClassAnnotation] == "true" }) {
		class.Annotations = map[string]string{defaultClassAnnotation: "true"}
	}
	_, err = n.client.StorageV1().StorageClasses().Create(ctx, class, metav1.CreateOptions{})
	return err
}

// syncClaim acts as an external provisioner: upstream's binder marks a claim
// that needs a volume, and binds the volume made for it.
func (n *Node) syncClaim(ctx context.Context, name cache.ObjectName) error {
	claim, err := n.informers.Core().V1().PersistentVolumeClaims().Lister().PersistentVolumeClaims(name.Namespace).Get(name.Name)
	if err != nil || claim.Spec.VolumeName != "" || claim.DeletionTimestamp != nil ||
		claim.Annotations[volume.AnnStorageProvisioner] != nodes.SimulatedLabel {
		return err
	}
	class, err := n.client.StorageV1().StorageClasses().Get(ctx, volume.GetPersistentVolumeClaimClass(claim), metav1.GetOptions{})
	if err != nil {
		return err
	}
	volumeName := "pvc-" + string(claim.UID)
	_, err = n.client.CoreV1().PersistentVolumes().Create(ctx, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{
			Name: volumeName, Labels: map[string]string{nodes.SimulatedLabel: "true"},
			Annotations: map[string]string{volume.AnnDynamicallyProvisioned: nodes.SimulatedLabel},
		},
		Spec: corev1.PersistentVolumeSpec{
			Capacity: corev1.ResourceList{
				corev1.ResourceStorage: claim.Spec.Resources.Requests[corev1.ResourceStorage],
			},
			AccessModes:                   claim.Spec.AccessModes,
			VolumeMode:                    claim.Spec.VolumeMode,
			VolumeAttributesClassName:     claim.Spec.VolumeAttributesClassName,
			StorageClassName:              class.Name,
			PersistentVolumeReclaimPolicy: *class.ReclaimPolicy,
			ClaimRef: &corev1.ObjectReference{
				APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID,
			},
			// No such driver exists, so no real node could mount this by mistake.
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				CSI: &corev1.CSIPersistentVolumeSource{Driver: "simulated.lite.internal", VolumeHandle: volumeName},
			},
		},
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// syncVolume deletes a simulated volume whose claim is gone.
func (n *Node) syncVolume(ctx context.Context, name string) error {
	v, err := n.informers.Core().V1().PersistentVolumes().Lister().Get(name)
	if err != nil || v.Annotations[volume.AnnDynamicallyProvisioned] != nodes.SimulatedLabel || v.DeletionTimestamp != nil ||
		v.Status.Phase != corev1.VolumeReleased || v.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete {
		return err
	}
	return n.client.CoreV1().PersistentVolumes().Delete(ctx, name, *metav1.NewPreconditionDeleteOptions(string(v.UID)))
}
