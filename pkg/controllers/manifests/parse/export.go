package parse

import (
	"slices"
	"strings"
)

// export is what the output of `kubectl get -o yaml` says of the object that it was made from.
type export struct {
	// uid is the object's own, and controller that of the object which made it.
	uid, controller string
	// generated means that every cluster makes the object by itself.
	generated bool
}

// exportOf returns nil for an object that was written, not exported.
func exportOf(key Key, fields map[string]any) *export {
	e := &export{uid: text(fields, "metadata", "uid")}
	if e.uid == "" && text(fields, "metadata", "resourceVersion") == "" {
		return nil
	}
	owners, _ := lookup(fields, "metadata", "ownerReferences").([]any)
	for _, owner := range owners {
		if lookup(owner, "controller") == true && slices.Contains(derivedKinds, key.Kind) {
			e.controller = text(owner, "uid")
		}
	}
	switch key.Kind {
	case ConfigMap:
		e.generated = key.Name == "kube-root-ca.crt"
	case Kind{"", "Endpoints"}:
		e.generated = text(fields, "metadata", "labels", "endpoints.kubernetes.io/managed-by") == "endpoint-controller"
	}
	if key.Namespace == "default" && key.Name == "kubernetes" && (key.Kind == Service || strings.HasPrefix(key.Kind.Kind, "Endpoint")) {
		e.generated = true
	}
	return e
}

// derivedKinds hold nothing that their controller would not make again.
var derivedKinds = []Kind{Pod, Job, {"apps", "ReplicaSet"}, {"apps", "ControllerRevision"}, {"discovery.k8s.io", "EndpointSlice"}}

// withoutDerived drops from an export, such as that of `kubectl get all`, what the cluster makes from the rest of it.
func withoutDerived(objects []Object) []Object {
	exported := map[string]bool{}
	for _, o := range objects {
		if o.export != nil && o.export.uid != "" {
			exported[o.export.uid] = true
		}
	}
	objects = slices.DeleteFunc(objects, func(o Object) bool { return o.export != nil && (o.export.generated || exported[o.export.controller]) })
	for i := range objects {
		objects[i].export = nil
	}
	return objects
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
		if selected := lookup(spec, "selector", "matchLabels"); lookup(spec, "manualSelector") != true && text(selected, uid)+text(selected, oldUID) != "" {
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
