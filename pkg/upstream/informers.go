package upstream

import (
	"maps"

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

// AcceptMetadata is how client-go asks for only the metadata of a list.
const AcceptMetadata = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"

// DropUnread is DropManagedFields for the controllers' own informers. It also drops the data of ConfigMaps:
// the controllers read only that of the root CA's and of cluster-info.
func DropUnread(object any) (any, error) {
	if c, ok := object.(*corev1.ConfigMap); ok && c.Name != "kube-root-ca.crt" && c.Name != bootstrap.ConfigMapClusterInfo {
		c.Data, c.BinaryData = nil, nil
		maps.DeleteFunc(c.Annotations, isLong)
	}
	return DropSecretData(object)
}

// DropSecretData is DropManagedFields for the API server's informers. It also drops the data of Secrets:
// authentication and the controllers read only that of tokens.
func DropSecretData(object any) (any, error) {
	if s, ok := object.(*corev1.Secret); ok && s.Type != corev1.SecretTypeServiceAccountToken && s.Type != corev1.SecretTypeBootstrapToken {
		s.Data = nil
		maps.DeleteFunc(s.Annotations, isLong)
	}
	return DropManagedFields(object)
}

// isLong finds the annotations in which tools such as kubectl keep a copy of the object.
func isLong(_, value string) bool { return len(value) > 256 }
