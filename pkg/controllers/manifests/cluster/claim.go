package cluster

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// checkVolume fails a claim that has been written, but names a volume that it cannot have. An exported one names the
// volume that it had.
func (w *write) checkVolume(ctx context.Context) error {
	name, _, _ := unstructured.NestedString(w.object, "spec", "volumeName")
	if name == "" {
		return nil
	}
	volume, err := w.client.core.PersistentVolumes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return &Failure{Waits: OnVolume,
			Message: fmt.Sprintf("it waits for the volume %s, which does not exist: add that to a manifest or, "+
				"for a new volume, take volumeName out of the file and delete the claim", name)}
	} else if err != nil {
		return err
	}
	switch ref := volume.Spec.ClaimRef; {
	case ref == nil || ref.UID == w.after.GetUID():
	case ref.Namespace != w.after.GetNamespace() || ref.Name != w.after.GetName():
		return &Failure{Waits: OnVolume, Message: fmt.Sprintf("it waits for the volume %s, which belongs to the claim %s/%s: name another",
			name, ref.Namespace, ref.Name)}
	case ref.UID != "" && volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain:
		// The volume was kept when this claim was deleted, and still waits for that one.
		ref.UID, ref.ResourceVersion = w.after.GetUID(), ""
		_, err = w.client.core.PersistentVolumes().Update(ctx, volume, metav1.UpdateOptions{FieldManager: "lite-volumes"})
	}
	return err
}
