package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	volumes "k8s.io/component-helpers/storage/volume"

	"github.com/lite/lite/pkg/wellknown"
)

// Stranded reports whether a volume of lite's is on a machine that is none of the nodes.
func Stranded(v *corev1.PersistentVolume, nodes []*corev1.Node) bool {
	return v.Annotations[volumes.AnnDynamicallyProvisioned] == Name &&
		!slices.ContainsFunc(nodes, func(n *corev1.Node) bool { return volumes.CheckNodeAffinity(v, n.Labels) == nil })
}

// Replace gives a claim a new volume in place of one that is stranded or lost. It touches no data: the new volume takes
// the old one's directory if its node has that, and is empty otherwise. A claim keeps its volume for life, so it is made anew.
func Replace(ctx context.Context, client kubernetes.Interface, namespace, name string) error {
	claims := client.CoreV1().PersistentVolumeClaims(namespace)
	claim, err := claims.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if err := dropVolume(ctx, client, claim); err != nil {
		return err
	}
	if err := claims.Delete(ctx, name, *metav1.NewPreconditionDeleteOptions(string(claim.UID))); err != nil {
		return err
	}
	// The pods that ran on the old machine keep the claim until upstream collects them.
	pods, err := client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
	for i := 0; err == nil && i < len(pods.Items); i++ {
		if pod := &pods.Items[i]; pod.Spec.NodeName != "" && Mounts(pod, name) && metav1.GetControllerOf(pod) != nil {
			err = utilerrors.FilterOut(client.CoreV1().Pods(namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{}), apierrors.IsNotFound)
		}
	}

	fresh := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: claim.Labels, OwnerReferences: claim.OwnerReferences}, Spec: claim.Spec,
	}
	fresh.Spec.VolumeName = ""
	if err == nil {
		err = wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
			switch now, err := claims.Get(ctx, name, metav1.GetOptions{}); {
			case !apierrors.IsNotFound(err):
				return err == nil && now.UID != claim.UID, err
			case claim.Labels[wellknown.LabelManaged] != "":
				// The manifests controller makes it.
				return true, nil
			}
			_, err := claims.Create(ctx, fresh, metav1.CreateOptions{})
			return !apierrors.IsAlreadyExists(err), utilerrors.FilterOut(err, apierrors.IsAlreadyExists)
		})
	}
	if err != nil {
		return fmt.Errorf("the claim is being deleted, but has not been made anew: delete the pods that `kubectl describe pvc` names, "+
			"and create it again: %w", err)
	}
	return nil
}

func dropVolume(ctx context.Context, client kubernetes.Interface, claim *corev1.PersistentVolumeClaim) error {
	if claim.Spec.VolumeName == "" {
		return errors.New("the claim has no volume yet: `kubectl describe pvc` says what it waits for")
	}
	volume, err := client.CoreV1().PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	if err != nil {
		return utilerrors.FilterOut(err, apierrors.IsNotFound)
	}
	list, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	var nodes []*corev1.Node
	for i := range list.Items {
		nodes = append(nodes, &list.Items[i])
	}
	if !Stranded(volume, nodes) {
		return fmt.Errorf("its volume %s is not on a machine that has left the cluster: if one is gone for good, delete its Node first",
			volume.Name)
	}
	return client.CoreV1().PersistentVolumes().Delete(ctx, volume.Name, metav1.DeleteOptions{})
}

// Mounts reports whether a pod that has not ended names a claim of its namespace.
func Mounts(pod *corev1.Pod, claim string) bool {
	return pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed &&
		slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
			return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim
		})
}
