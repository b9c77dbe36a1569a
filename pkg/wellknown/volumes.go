package wellknown

import (
	"crypto/sha256"
	"fmt"
)

// Provisioner is the name of lite's, for StorageClasses. It serves the classes of k3s's too.
const (
	Provisioner        = "lite.internal/local-path"
	RancherProvisioner = "rancher.io/local-path"
)

// VolumeDirectory is the name of the directory that holds a volume's data.
func VolumeDirectory(volume, namespace, claim string) string {
	return volume + "_" + ClaimLabel(namespace, claim)
}

// ClaimLabel is a claim's part of that name. A hash keeps apart the names that are too long for it.
func ClaimLabel(namespace, name string) string {
	const longest, hashed = 159, 16
	label := namespace + "_" + name
	if len(label) > longest {
		return fmt.Sprintf("%s_%.8x", label[:longest-hashed-1], sha256.Sum256([]byte(label)))
	}
	return label
}
