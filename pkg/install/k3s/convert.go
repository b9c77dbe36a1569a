//go:build linux

package k3s

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	volumes "k8s.io/component-helpers/storage/volume"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/nodes"
	"github.com/lite/lite/pkg/wellknown"
)

// isK3sFinalizer reports whether nothing would remove it any more.
func (i *importer) isK3sFinalizer(name string) bool {
	switch name {
	case "wrangler.cattle.io/node", "wrangler.cattle.io/managed-etcd-controller", "wrangler.cattle.io/cisnetworkpolicy-node":
		return true
	case "wrangler.cattle.io/on-helm-chart-remove", "wrangler.cattle.io/helm-controller":
		return !i.disables(config.FeatureHelm)
	case "service.kubernetes.io/load-balancer-cleanup", "svccontroller.k3s.cattle.io/daemonset":
		return !i.disables(config.FeatureServiceLB)
	}
	return false
}

// convert hands what stays over to lite's controllers. Any other object keeps its bytes.
func (i *importer) convert() error {
	owners := map[string]string{}
	for _, o := range i.objects {
		if o.dropped == "" && o.kind == parse.HelmChart && !i.disables(config.FeatureHelm) {
			hc, err := view[chart.HelmChart](o)
			if err != nil {
				return err
			}
			owners[hc.Target()+"/"+hc.Name] = hc.Owner()
		}
	}
	for _, o := range i.objects {
		if o.dropped == "" {
			if err := i.convertObject(o, owners); err != nil {
				return err
			}
		}
	}
	i.count()
	return nil
}

// convertObject takes the owners of the releases by namespace and name.
func (i *importer) convertObject(o *object, owners map[string]string) error {
	finalizers := len(o.Finalizers)
	o.Finalizers = slices.DeleteFunc(o.Finalizers, i.isK3sFinalizer)
	changed := len(o.Finalizers) < finalizers
	for at, entry := range o.ManagedFields {
		// So a field that leaves its manifest leaves the object, as it did on k3s.
		if strings.HasPrefix(entry.Manager, "deploy@") {
			o.ManagedFields[at].Manager, changed = "kubectl-client-side-apply", true
		}
	}
	switch owner := owners[o.Namespace+"/"+o.Labels["name"]]; {
	case o == i.node:
		return i.convertNode(o)
	case o.kind == parse.Volume && o.Annotations[volumes.AnnDynamicallyProvisioned] == wellknown.RancherProvisioner:
		return i.convertVolume(o)
	case o.kind.Group == chart.Group && !i.disables(config.FeatureHelm):
		// k3s has installed every chart as cluster-admin.
		metav1.SetMetaDataAnnotation(&o.ObjectMeta, chart.AnnotationAuthor, chart.Administrator)
		if o.kind == parse.HelmChart {
			o.Finalizers = append(o.Finalizers, chart.Finalizer)
		}
		return o.store(func(decoded runtime.Object) { delete(decoded.(*unstructured.Unstructured).Object, "status") })
	case o.kind == parse.CRD && strings.HasSuffix(o.Name, "."+chart.Group) && !i.disables(config.FeatureHelm):
		metav1.SetMetaDataLabel(&o.ObjectMeta, chart.LabelManagedBy, "lite")
	case isRelease(o) && owner != "":
		o.Labels[chart.LabelOwner], o.Labels[chart.LabelSource] = owner, chart.Imported
	case finalizers > 0 && len(o.Finalizers) == 0 && o.DeletionTimestamp != nil:
		o.dropped = halfwayErased
		return nil
	case !changed:
		return nil
	}
	return o.store(func(runtime.Object) {})
}

// convertVolume makes a volume one of lite's own, with a copy of its data.
func (i *importer) convertVolume(o *object) error {
	volume, err := view[corev1.PersistentVolume](o)
	if err != nil {
		return err
	}
	var from string
	if local := volume.Spec.Local; local != nil {
		from = local.Path
	} else if path := volume.Spec.HostPath; path != nil {
		from = path.Path
	}
	claim := volume.Spec.ClaimRef
	if from == "" || claim == nil || !i.isOnThisNode(volume) || i.disables(config.FeatureLocalStorage) {
		i.keep("the volume %s, which goes on using %s where that is", o.Name, from)
		return nil
	}
	// The directory may have been brought here from another place.
	if rest, wasDefault := strings.CutPrefix(from, DefaultDir+"/"); wasDefault && exists(filepath.Join(i.From, rest)) {
		from = filepath.Join(i.From, rest)
	}
	to := filepath.Join(i.Storage, wellknown.VolumeDirectory(o.Name, claim.Namespace, claim.Name))
	switch _, err := os.Stat(from); {
	case os.IsNotExist(err):
		i.ask("%s, the data of the claim %s/%s, is missing: mount its disk before you import, or copy it to %s",
			from, claim.Namespace, claim.Name, to)
	case err != nil:
		return err
	case hostfs.Resolve(from) == hostfs.Resolve(to) || exists(to) && !i.isResumed(to):
		return fmt.Errorf("%s exists, and the volumes are copied so that k3s keeps its own: pass another --default-local-storage-path", to)
	default:
		size := i.planCopy(hostfs.Resolve(from), to)
		i.keep("the volume of the claim %s/%s (%s)", claim.Namespace, claim.Name, humanize.IBytes(uint64(size)))
	}
	o.Annotations[volumes.AnnDynamicallyProvisioned] = wellknown.Provisioner
	return o.store(func(decoded runtime.Object) {
		if volume, ok := decoded.(*corev1.PersistentVolume); ok {
			volume.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: to}}
			volume.Spec.NodeAffinity = nodes.Affinity(i.nodeID)
		}
	})
}
