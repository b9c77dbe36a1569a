//go:build linux

package k3s

import (
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/manifest/parse"
)

// k3s's controllers mark what they apply with these, and not with an owner reference.
const (
	ownerKind = "objectset.rio.cattle.io/owner-gvk"
	ownerName = "objectset.rio.cattle.io/owner-name"
)

// addOn is one that k3s ships.
type addOn struct {
	// file is its file or folder in the manifests, and names are those of its Addon objects.
	file  string
	names []string
	// feature takes its place, if anything has to.
	feature config.Feature
	about   string
}

const (
	traefik       = "Traefik, as lite's own Ingress serves the class traefik"
	k3sMachinery  = "k3s's own records, roles and certificates"
	chartJobs     = "the Jobs and accounts that installed charts, as lite needs none"
	balancerPods  = "the pods of ServiceLB, as lite's load balancers need none"
	otherNodes    = "other nodes and their pods"
	removedKinds  = "objects in a form that Kubernetes no longer has"
	halfwayErased = "objects that only waited for k3s to finish deleting them"
)

var addOns = []addOn{
	{"ccm.yaml", []string{"ccm"}, "", k3sMachinery},
	{"rolebindings.yaml", []string{"rolebindings"}, "", k3sMachinery},
	{"coredns.yaml", []string{"coredns"}, config.FeatureDNS, "CoreDNS, as lite answers DNS at the same address"},
	{"local-storage.yaml", []string{"local-storage"}, config.FeatureLocalStorage, "the local-path provisioner, as lite serves that class"},
	{"runtimes.yaml", []string{"runtimes"}, config.FeatureRuntimes, "k3s's RuntimeClasses, as lite makes those that this host can run"},
	{"traefik.yaml", []string{"traefik"}, config.FeatureIngress, traefik},
	{"metrics-server", []string{
		"aggregated-metrics-reader", "auth-delegator", "auth-reader", "metrics-apiservice", "metrics-server-deployment",
		"metrics-server-service", "resource-reader",
	}, config.FeatureMetrics, "metrics-server, as lite serves the metrics API"},
}

// addOnOf returns the one that has applied an object, if it is k3s's own.
func addOnOf(o *object) (addOn, bool) {
	at := slices.IndexFunc(addOns, func(a addOn) bool { return slices.Contains(a.names, o.Annotations[ownerName]) })
	if at < 0 || o.Annotations[ownerKind] != "k3s.cattle.io/v1, Kind=Addon" {
		return addOn{}, false
	}
	return addOns[at], true
}

func isRelease(o *object) bool {
	return (o.kind == parse.Secret || o.kind == parse.ConfigMap) && o.Labels["owner"] == "helm"
}

func isOfTraefiksCharts(o *object) bool {
	name, namespace := o.Annotations[chart.AnnotationRelease], o.Annotations[chart.AnnotationTarget]
	if isRelease(o) {
		name, namespace = o.Labels["name"], o.Namespace
	}
	return namespace == metav1.NamespaceSystem && (name == "traefik" || name == "traefik-crd")
}

// needsTraefik finds an object that only Traefik itself acts on.
func needsTraefik(o *object) bool {
	return !isOfTraefiksCharts(o) && (strings.Contains(o.kind.Group, "traefik.") || o.kind.Group == "gateway.networking.k8s.io" ||
		o.kind == parse.Kind{Group: chart.Group, Kind: chart.ConfigKind} && o.Namespace == metav1.NamespaceSystem && o.Name == "traefik")
}

func (i *importer) has(about string) bool {
	return slices.ContainsFunc(i.objects, func(o *object) bool {
		a, _ := addOnOf(o)
		return a.about == about
	})
}

// dropAddOns marks what lite replaces, and whatever belongs to that.
func (i *importer) dropAddOns() error {
	dropsTraefik := i.has(traefik)
	if at := slices.IndexFunc(i.objects, needsTraefik); dropsTraefik && at >= 0 {
		i.keepsTraefik, dropsTraefik = true, false
		i.disable(config.FeatureIngress)
		i.keep("Traefik as a chart of your own, in place of lite's Ingress, because %s needs it", i.objects[at])
	}
	for _, a := range addOns {
		// A marker that was there from the start is a way to turn an add-on off.
		if a.feature != "" && exists(i.server("manifests", a.file+".skip")) && !i.has(a.about) {
			i.disable(a.feature)
		}
	}
	for _, o := range i.objects {
		if o.dropped == "" {
			o.dropped = i.reasonToDrop(o, dropsTraefik)
		}
	}
	if err := i.dropDependents(); err != nil {
		return err
	}
	i.dropUnusedCRDs()
	return nil
}

func (i *importer) reasonToDrop(o *object, dropsTraefik bool) string {
	inSystem := o.Namespace == metav1.NamespaceSystem
	switch a, isAddOn := addOnOf(o); {
	case isAddOn && (a.about != traefik || dropsTraefik):
		return a.about
	case dropsTraefik && isOfTraefiksCharts(o):
		return traefik
	case o.Annotations[ownerKind] == "helm.cattle.io/v1, Kind=HelmChart" && !i.disables(config.FeatureHelm):
		return chartJobs
	case o.kind.Kind == "DaemonSet" && o.Labels["svccontroller.k3s.cattle.io/svcname"] != "",
		o.kind == parse.ServiceAccount && inSystem && o.Name == "svclb":
		return balancerPods
	case o.kind.Group == "k3s.cattle.io", o.Namespace == "" && strings.HasSuffix(o.Name, ".k3s.cattle.io"),
		o.kind == parse.Secret && inSystem && (o.Name == "k3s-serving" || strings.HasSuffix(o.Name, ".node-password.k3s")),
		o.kind.Kind == "Lease" && inSystem && (strings.HasPrefix(o.Name, "k3s") || o.Labels["apiserver.kubernetes.io/identity"] != ""):
		return k3sMachinery
	case o.kind == nodeKind && o != i.node:
		i.ask("join %s again with `lite agent --node-name %[1]s`, after `k3s-killall.sh`; its volumes stay where they are", o.Name)
		return otherNodes
	case o.kind == parse.ConfigMap && inSystem && o.Name == "coredns-custom" && !i.disables(config.FeatureDNS):
		i.ask("lite's DNS does not read the ConfigMap kube-system/coredns-custom: see DNS in docs/node.md for what it takes")
	}
	return ""
}

// dropDependents saves the garbage collector the work, and finds what has no owner reference.
func (i *importer) dropDependents() error {
	byUID, byKey := map[types.UID]*object{}, map[parse.Key]*object{}
	for _, o := range i.objects {
		byUID[o.UID], byKey[parse.Key{Kind: o.kind, Namespace: o.Namespace, Name: o.Name}] = o, o
	}
	parents := map[*object][]*object{}
	for _, o := range i.objects {
		var named parse.Key
		switch {
		case o.dropped != "":
		case o.kind == parse.Kind{Kind: "Endpoints"}:
			named = parse.Key{Kind: parse.Service, Namespace: o.Namespace, Name: o.Name}
		case o.kind == parse.Kind{Group: networkingv1.GroupName, Kind: "IPAddress"}:
			address, err := view[networkingv1.IPAddress](o)
			if err != nil {
				return err
			} else if ref := address.Spec.ParentRef; ref != nil {
				named = parse.Key{Kind: parse.Service, Namespace: ref.Namespace, Name: ref.Name}
			}
		case o.kind == parse.Pod:
			pod, err := view[corev1.Pod](o)
			if err != nil {
				return err
			}
			named = parse.Key{Kind: nodeKind, Name: pod.Spec.NodeName}
		}
		if parent := byKey[named]; parent != nil && parent.dropped != "" {
			o.dropped = parent.dropped
		}
		for _, ref := range o.OwnerReferences {
			parents[o] = append(parents[o], byUID[ref.UID])
		}
	}
	for more := true; more; {
		more = false
		for o, owners := range parents {
			if o.dropped == "" && !slices.ContainsFunc(owners, func(owner *object) bool { return owner == nil || owner.dropped == "" }) {
				o.dropped, more = owners[0].dropped, true
			}
		}
	}
	return nil
}

// dropUnusedCRDs spares a cluster with no chart the controller of charts.
func (i *importer) dropUnusedCRDs() {
	if i.disables(config.FeatureHelm) ||
		slices.ContainsFunc(i.objects, func(o *object) bool { return o.kind.Group == chart.Group && o.dropped == "" }) {
		return
	}
	for _, o := range i.objects {
		if o.Namespace == "" && strings.HasSuffix(o.Name, "."+chart.Group) {
			o.dropped = k3sMachinery
		}
	}
}

// count removes the objects that are dropped, and reports on all.
func (i *importer) count() {
	dropped, releases := map[string][]string{}, map[string]bool{}
	i.objects = slices.DeleteFunc(i.objects, func(o *object) bool {
		if o.dropped != "" {
			dropped[o.dropped] = append(dropped[o.dropped], o.String())
		} else if isRelease(o) {
			releases[o.Namespace+"/"+o.Labels["name"]] = true
		}
		return o.dropped != ""
	})
	i.Kept = slices.Insert(i.Kept, 0, english.Plural(len(i.objects), "object", "")+", with their UIDs")
	if len(releases) > 0 {
		i.keep("the Helm releases %s", strings.Join(slices.Sorted(maps.Keys(releases)), ", "))
	}
	for _, why := range slices.Sorted(maps.Keys(dropped)) {
		if why == removedKinds {
			i.drop("%s: %s", why, strings.Join(dropped[why], ", "))
		} else {
			i.drop("%s (%s)", why, english.Plural(len(dropped[why]), "object", ""))
		}
	}
	i.drop("events, logs, and the images that k3s has pulled, which lite pulls again")
}
