package parse

import (
	"slices"
	"strings"
)

// isExported tells the output of `kubectl get -o yaml` from an object that was written.
func isExported(fields map[string]any) bool {
	return text(fields, "metadata", "uid")+text(fields, "metadata", "resourceVersion") != ""
}

// derivedKinds hold nothing that their controller would not make again.
var derivedKinds = []Kind{Pod, Job, {"apps", "ReplicaSet"}, {"apps", "ControllerRevision"}, {"discovery.k8s.io", "EndpointSlice"}}

// isGenerated reports whether the cluster makes an exported object by itself, as it does much of `kubectl get all`.
func isGenerated(key Key, fields map[string]any) bool {
	owners, _ := lookup(fields, "metadata", "ownerReferences").([]any)
	if slices.Contains(derivedKinds, key.Kind) && slices.ContainsFunc(owners, func(owner any) bool {
		return lookup(owner, "controller") == true
	}) {
		return true
	}
	if key.Namespace == "default" && key.Name == "kubernetes" && (key.Kind == Service || strings.HasPrefix(key.Kind.Kind, "Endpoint")) {
		return true
	}
	switch key.Kind {
	case ConfigMap:
		return key.Name == "kube-root-ca.crt"
	case Kind{"", "Endpoints"}:
		return text(fields, "metadata", "labels", "endpoints.kubernetes.io/managed-by") == "endpoint-controller"
	}
	return false
}

// dropStale removes what ties an object to the cluster that it was exported from, and reports whether there was any.
// Controllers take a UID that they do not know for a deleted object, and act on that: they delete a dependant, a token
// or the data of a volume. Where a UID can only be stale it goes from any file, as people tidy exports by hand.
func dropStale(kind Kind, fields map[string]any, exported bool) (dropped bool) {
	drop := func(parent any, names ...string) {
		entries, _ := parent.(map[string]any)
		for _, name := range names {
			if _, set := entries[name]; set {
				dropped = true
				delete(entries, name)
			}
		}
	}
	spec, annotations := fields["spec"], lookup(fields, "metadata", "annotations")
	drop(lookup(fields, "metadata", "labels"), LabelPaused)
	if exported {
		drop(fields["metadata"], "ownerReferences")
	}
	switch kind {
	case Volume:
		drop(lookup(spec, "claimRef"), "uid", "resourceVersion")
		drop(annotations, "pv.kubernetes.io/bound-by-controller")
	case Claim:
		drop(annotations, "pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller")
		if exported {
			drop(annotations, "volume.kubernetes.io/selected-node", "volume.kubernetes.io/storage-provisioner",
				"volume.beta.kubernetes.io/storage-provisioner")
		}
	case Kind{"snapshot.storage.k8s.io", "VolumeSnapshotContent"}:
		drop(lookup(spec, "volumeSnapshotRef"), "uid", "resourceVersion")
	case Job:
		const uid, oldUID = "batch.kubernetes.io/controller-uid", "controller-uid"
		if selected := lookup(spec, "selector", "matchLabels"); lookup(spec, "manualSelector") != true &&
			text(selected, uid)+text(selected, oldUID) != "" {
			drop(spec, "selector")
		}
		if lookup(spec, "selector") == nil {
			drop(lookup(fields, "metadata", "labels"), uid, oldUID)
			drop(lookup(spec, "template", "metadata", "labels"), uid, oldUID)
		}
	case Secret:
		if text(annotations, "kubernetes.io/service-account.uid") != "" {
			drop(annotations, "kubernetes.io/service-account.uid")
			drop(fields, "data")
		}
	case Pod:
		if exported {
			drop(spec, "nodeName", "ephemeralContainers")
			drop(fields["metadata"], "finalizers")
		}
	case Kind{"apps", "DaemonSet"}:
		drop(annotations, "deprecated.daemonset.template.generation")
	}
	return dropped
}
