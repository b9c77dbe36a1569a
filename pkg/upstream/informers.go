package upstream

import "k8s.io/apimachinery/pkg/api/meta"

// DropManagedFields is an informer transform. No controller reads the field,
// and it is often the larger part of an object.
func DropManagedFields(object any) (any, error) {
	if accessor, err := meta.Accessor(object); err == nil && accessor.GetManagedFields() != nil {
		accessor.SetManagedFields(nil)
	}
	return object, nil
}
