package storage

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	volumes "k8s.io/component-helpers/storage/volume"

	"github.com/lite/lite/pkg/nodes"
	"github.com/lite/lite/pkg/wellknown"
)

const (
	// AnnotationOwner is on a claim that comes from the manifests, and on its volume. It is ownerManifests, or the UID of
	// the StatefulSet in the manifests that made the claim.
	AnnotationOwner = "lite.internal/claim-owner"
	ownerManifests  = "manifests"
	// annotationTrash, on a Node, lists the claims whose volumes it has last deleted, as NAMESPACE/NAME=OWNER.
	annotationTrash  = "lite.internal/trashed-claims"
	maxTrashedClaims = 100
	// annotationSent is on a claim that lite, and not the scheduler, has sent to a node. That declines it if it has no data.
	annotationSent = "lite.internal/sent-for-data"
)

// isSuccessor reports whether lite has put a claim back in place of one whose volume had this owner. When the very same
// StatefulSet makes a claim again, someone has scaled it or deleted the claim, and expects an empty volume.
func isSuccessor(claim metav1.Object, earlierOwner string) bool {
	owner := claim.GetAnnotations()[AnnotationOwner]
	return owner == ownerManifests || owner != "" && owner != earlierOwner
}

// isKeptFor reports whether a volume has outlived the claim that this one succeeds.
func isKeptFor(v *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	return claimOf(v) == wellknown.ClaimLabel(claim.Namespace, claim.Name) && isSuccessor(claim, v.Annotations[AnnotationOwner]) &&
		v.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain && v.DeletionTimestamp == nil
}

// ClaimAdmission is an admission plugin that marks the claims which lite puts back, and sends each to the node that has its data.
type ClaimAdmission struct {
	// Declared reports whether the manifests controller has made an object of a kind.
	Declared func(group, kind string, object metav1.Object) bool
	// Cluster is asked only about a claim that may be lite's.
	Cluster func() (kubernetes.Interface, corelisters.NodeLister, corelisters.PersistentVolumeLister)
}

// Handles is part of admission.Interface.
func (ClaimAdmission) Handles(operation admission.Operation) bool {
	return operation == admission.Create || operation == admission.Delete
}

// Admit is part of admission.MutationInterface.
func (m ClaimAdmission) Admit(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	claim, _ := a.GetObject().(metav1.Object)
	if !isAboutClaim(a, admission.Create) || claim == nil {
		return nil
	}
	owner, err := m.owner(ctx, claim, a.GetUserInfo())
	if err != nil {
		return err
	}
	annotations := claim.GetAnnotations()
	delete(annotations, annotationSent)
	delete(annotations, AnnotationOwner)
	if owner == "" {
		return nil
	}
	annotations = labels.Merge(annotations, labels.Set{AnnotationOwner: owner})
	claim.SetAnnotations(annotations)
	if node := m.nodeWithData(claim); node != "" && annotations[volumes.AnnSelectedNode] == "" {
		annotations[volumes.AnnSelectedNode], annotations[annotationSent] = node, "true"
	}
	return nil
}

func (m ClaimAdmission) owner(ctx context.Context, claim metav1.Object, creator user.Info) (string, error) {
	if slices.Contains(creator.GetGroups(), user.SystemPrivilegedGroup) && m.Declared("", "PersistentVolumeClaim", claim) {
		return ownerManifests, nil
	}
	if creator.GetName() != "system:serviceaccount:kube-system:statefulset-controller" {
		return "", nil
	}
	set, err := m.owningStatefulSet(ctx, claim)
	if set == nil {
		return "", err
	}
	return string(set.UID), nil
}

func isAboutClaim(a admission.Attributes, operation admission.Operation) bool {
	return a.GetOperation() == operation && a.GetResource().GroupResource() == corev1.Resource("persistentvolumeclaims") &&
		a.GetUserInfo() != nil
}

const callTimeout = 5 * time.Second

// recreatedWithin is how long a StatefulSet counts as deleted along with its claims.
const recreatedWithin = 15 * time.Second

// Validate brings the owner of a volume up to date when its claim is deleted, as the claim may be older than its place in
// the manifests, or than its StatefulSet. It refuses nothing: an owner that is out of date only gives data back.
func (m ClaimAdmission) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	claim, _ := a.GetOldObject().(metav1.Object)
	if !isAboutClaim(a, admission.Delete) || claim == nil || a.IsDryRun() || claim.GetDeletionTimestamp() != nil {
		return nil
	}
	client, _, cache := m.Cluster()
	all, _ := cache.List(labels.Everything()) // a cache's cannot fail
	i := slices.IndexFunc(all, func(v *corev1.PersistentVolume) bool {
		return v.Annotations[volumes.AnnDynamicallyProvisioned] == Name && v.Spec.ClaimRef != nil && v.Spec.ClaimRef.UID == claim.GetUID()
	})
	if i < 0 {
		return nil
	}
	owner := ownerManifests
	if !m.Declared("", "PersistentVolumeClaim", claim) {
		set, _ := m.owningStatefulSet(ctx, claim)
		if set == nil || time.Since(set.CreationTimestamp.Time) < recreatedWithin &&
			set.CreationTimestamp.After(all[i].CreationTimestamp.Time) ||
			slices.ContainsFunc(claim.GetOwnerReferences(), func(o metav1.OwnerReference) bool {
				return o.Kind == "StatefulSet" && o.UID != set.UID
			}) {
			return nil
		}
		owner = string(set.UID)
	}
	if all[i].Annotations[AnnotationOwner] != owner {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, AnnotationOwner, owner)
		_, _ = client.CoreV1().PersistentVolumes().Patch(ctx, all[i].Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return nil
}

// owningStatefulSet returns the StatefulSet in the manifests that makes a claim of this name, or nil.
func (m ClaimAdmission) owningStatefulSet(ctx context.Context, claim metav1.Object) (*appsv1.StatefulSet, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	client, _, _ := m.Cluster()
	sets, err := client.AppsV1().StatefulSets(claim.GetNamespace()).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for i := range sets.Items {
		if set := &sets.Items[i]; hasClaim(set, claim.GetName()) && m.Declared(appsv1.GroupName, "StatefulSet", set) {
			return set, nil
		}
	}
	return nil, nil
}

func hasClaim(set *appsv1.StatefulSet, claim string) bool {
	return slices.ContainsFunc(set.Spec.VolumeClaimTemplates, func(template corev1.PersistentVolumeClaim) bool {
		ordinal, found := strings.CutPrefix(claim, template.Name+"-"+set.Name+"-")
		_, err := strconv.ParseUint(ordinal, 10, 32)
		return found && err == nil
	})
}

// nodeWithData names the node that has the data of the claim's predecessor, if there is a choice of nodes.
func (m ClaimAdmission) nodeWithData(claim metav1.Object) string {
	_, nodeCache, volumeCache := m.Cluster()
	members := nodes.List(nodeCache)
	if len(members) < 2 {
		return ""
	}
	all, _ := volumeCache.List(labels.Everything()) // a cache's cannot fail
	for _, v := range all {
		if claimOf(v) != wellknown.ClaimLabel(claim.GetNamespace(), claim.GetName()) ||
			!isSuccessor(claim, v.Annotations[AnnotationOwner]) {
			continue
		}
		if i := slices.IndexFunc(members, func(n *corev1.Node) bool { return Node{ID: n.Labels[nodes.Label]}.has(v) }); i >= 0 {
			return members[i].Name
		}
	}
	for _, node := range members {
		for entry := range strings.FieldsSeq(node.Annotations[annotationTrash]) {
			if name, owner, _ := strings.Cut(entry, "="); name == claim.GetNamespace()+"/"+claim.GetName() && isSuccessor(claim, owner) {
				return node.Name
			}
		}
	}
	return ""
}

// recordTrash records which node has a volume's data, before the volume goes. A lone node needs no record.
func (r APIRegistry) recordTrash(ctx context.Context, v *corev1.PersistentVolume) error {
	client := r.Client.CoreV1().Nodes()
	nodes, err := client.List(ctx, metav1.ListOptions{LabelSelector: nodes.Label})
	if err != nil || len(nodes.Items) < 2 {
		return err
	}
	prefix := v.Spec.ClaimRef.Namespace + "/" + v.Spec.ClaimRef.Name + "="
	for _, node := range nodes.Items {
		before := node.Annotations[annotationTrash]
		entries := slices.DeleteFunc(strings.Fields(before), func(entry string) bool { return strings.HasPrefix(entry, prefix) })
		if node.Name == r.Node.Name {
			entries = append(entries[max(0, len(entries)-maxTrashedClaims+1):], prefix+v.Annotations[AnnotationOwner])
		}
		if after := strings.Join(entries, " "); after != before {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, annotationTrash, after)
			if _, err := client.Update(ctx, &node, metav1.UpdateOptions{}); err != nil {
				return err
			}
		}
	}
	return nil
}
