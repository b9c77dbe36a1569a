package storage

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	volumes "k8s.io/component-helpers/storage/volume"
)

// Resizer grants the claims that ask for more. A directory has no size, so only the figures change. A cluster has one.
type Resizer struct {
	Client typed.CoreV1Interface
	Claims corelisters.PersistentVolumeClaimLister
}

// Sync looks at every claim.
func (r Resizer) Sync(ctx context.Context) error {
	claims, err := r.Claims.List(labels.Everything())
	for _, claim := range claims {
		if claim.Status.Phase == corev1.ClaimBound && claim.Spec.Resources.Requests.Storage().Cmp(*claim.Status.Capacity.Storage()) > 0 {
			err = errors.Join(err, r.resize(ctx, claim.DeepCopy()))
		}
	}
	return err
}

func (r Resizer) resize(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	v, err := r.Client.PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	if err != nil || v.Annotations[volumes.AnnDynamicallyProvisioned] != Name {
		return utilerrors.FilterOut(err, apierrors.IsNotFound)
	}
	grow(v, claim)
	if _, err := r.Client.PersistentVolumes().Update(ctx, v, metav1.UpdateOptions{}); err != nil {
		return err
	}
	claim.Status.Capacity = v.Spec.Capacity
	_, err = r.Client.PersistentVolumeClaims(claim.Namespace).UpdateStatus(ctx, claim, metav1.UpdateOptions{})
	return err
}

func grow(v *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) {
	if wanted := claim.Spec.Resources.Requests.Storage(); wanted.Cmp(*v.Spec.Capacity.Storage()) > 0 {
		v.Spec.Capacity[corev1.ResourceStorage] = *wanted
	}
}
