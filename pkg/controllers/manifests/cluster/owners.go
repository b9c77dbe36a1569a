package cluster

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// dropStaleOwners takes out of the draft the owners that the cluster does not have, as in an export that a person has
// tidied. The garbage collector would delete the object for them.
func (w *write) dropStaleOwners(ctx context.Context) error {
	if w.metadata["ownerReferences"] == nil {
		return nil
	}
	object := unstructured.Unstructured{Object: w.object}
	var present []metav1.OwnerReference
	for _, owner := range object.GetOwnerReferences() {
		exists, err := w.client.exists(ctx, owner, w.target.Key.Namespace)
		if err != nil {
			return err
		}
		if exists {
			present = append(present, owner)
		}
	}
	object.SetOwnerReferences(present)
	return nil
}

func (c *Client) exists(ctx context.Context, owner metav1.OwnerReference, namespace string) (bool, error) {
	kinds, err := c.discover(ctx, schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupVersion())
	r, served := kinds[owner.Kind]
	if !served || owner.Name == "" || r.Namespaced && namespace == "" {
		return false, err
	}
	if !r.Namespaced {
		namespace = ""
	}
	object, err := c.objects(r, namespace).Get(ctx, owner.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && object.UID == owner.UID, err
}
