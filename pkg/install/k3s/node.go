//go:build linux

package k3s

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kubeversion "k8s.io/apimachinery/pkg/util/version"
	certutil "k8s.io/client-go/util/cert"
	cloud "k8s.io/cloud-provider/api"

	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/nodes"
	"github.com/lite/lite/pkg/version"
)

// Oldest is the oldest k3s that can be imported.
const Oldest = "v1.25"

var nodeKind = parse.Kind{Kind: "Node"}

// findNode also takes the settings that k3s last ran with, which it records there.
func (i *importer) findNode() error {
	// A machine that was renamed has left its earlier Node behind.
	certified := ""
	if certs, err := certutil.CertsFromFile(filepath.Join(i.From, "agent", "client-kubelet.crt")); err == nil {
		certified = strings.TrimPrefix(certs[0].Subject.CommonName, "system:node:")
	}
	for _, o := range i.objects {
		if o.kind == nodeKind && (o.Name == certified || certified == "" && strings.HasPrefix(o.Annotations[nodeArgs], `["server"`)) {
			i.node = o
		}
	}
	if i.node == nil {
		return nil
	}
	node, err := view[corev1.Node](i.node)
	if err != nil {
		return err
	}
	i.Version, i.nodeID = node.Status.NodeInfo.KubeletVersion, strings.ToLower(rand.Text()[:12])
	found, err := kubeversion.ParseMajorMinor(i.Version)
	switch newest := kubeversion.MustParseMajorMinor(version.Kubernetes); {
	case err != nil:
		return fmt.Errorf("the node %s does not say which k3s it ran: start k3s until the node is ready, and stop it again", node.Name)
	case found.LessThan(kubeversion.MustParseMajorMinor(Oldest)):
		return fmt.Errorf("this is k3s %s, and the oldest that lite imports is %s: upgrade k3s first", i.Version, Oldest)
	case found.GreaterThan(newest):
		return fmt.Errorf("this is k3s %s, which is newer than this lite's Kubernetes %s: use a newer lite", i.Version, version.Kubernetes)
	}
	return i.readArgs(i.node.Annotations[nodeArgs])
}

// convertNode keeps the node's name, its range of pods, and the labels and taints that people gave it.
func (i *importer) convertNode(o *object) error {
	maps.DeleteFunc(o.Annotations, func(name, _ string) bool {
		domain, _, _ := strings.Cut(name, "/")
		return strings.HasSuffix(domain, "k3s.io") || strings.HasSuffix(domain, "k3s.cattle.io") ||
			domain == "flannel.alpha.coreos.com" && !i.disables("cni") || name == cloud.AnnotationAlphaProvidedIPAddr
	})
	maps.DeleteFunc(o.Labels, func(name, value string) bool { return strings.HasSuffix(name, "/instance-type") && value == "k3s" })
	metav1.SetMetaDataLabel(&o.ObjectMeta, nodes.Label, i.nodeID)
	i.keep("the node %s, with its labels and taints", o.Name)
	return o.store(func(decoded runtime.Object) {
		if node, ok := decoded.(*corev1.Node); ok && strings.HasPrefix(node.Spec.ProviderID, "k3s://") {
			node.Spec.ProviderID = ""
		}
	})
}

// isOnThisNode reports whether a volume of k3s's provisioner is. It has named the node by a label, and later by a field.
func (i *importer) isOnThisNode(volume *corev1.PersistentVolume) bool {
	if affinity := volume.Spec.NodeAffinity; i.node != nil && affinity != nil && affinity.Required != nil {
		names := []string{i.node.Name, cmp.Or(i.node.Labels[corev1.LabelHostname], i.node.Name)}
		for _, term := range affinity.Required.NodeSelectorTerms {
			for _, requirement := range slices.Concat(term.MatchExpressions, term.MatchFields) {
				if len(requirement.Values) == 1 && slices.Contains(names, requirement.Values[0]) {
					return true
				}
			}
		}
	}
	return false
}
