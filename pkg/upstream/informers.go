package upstream

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	bootstrap "k8s.io/cluster-bootstrap/token/api"
)

// DropManagedFields is an informer transform. No controller reads the field,
// and it is often the larger part of an object.
func DropManagedFields(object any) (any, error) {
	if accessor, err := meta.Accessor(object); err == nil && accessor.GetManagedFields() != nil {
		accessor.SetManagedFields(nil)
	}
	return object, nil
}

// DropUnread is DropManagedFields for the controllers' own informers. It also drops the data of ConfigMaps, which the API
// server holds already: the controllers read only that of the root CA's and of cluster-info.
func DropUnread(object any) (any, error) {
	if c, ok := object.(*corev1.ConfigMap); ok && c.Name != "kube-root-ca.crt" && c.Name != bootstrap.ConfigMapClusterInfo {
		c.Data, c.BinaryData = nil, nil
	}
	return DropManagedFields(object)
}
