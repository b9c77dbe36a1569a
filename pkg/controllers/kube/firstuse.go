package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/kubernetes/cmd/kube-controller-manager/names"

	"github.com/lite/lite/pkg/lifecycle"
)

func v1(group, resource string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource}
}

var (
	pods, nodes     = v1("", "pods"), v1("", "nodes")
	claims, volumes = v1("", "persistentvolumeclaims"), v1("", "persistentvolumes")
	jobs            = v1("batch", "jobs")
	signingRequests = v1("certificates.k8s.io", "certificatesigningrequests")
	resourceClaims  = v1("resource.k8s.io", "resourceclaims")
)

// needs lists the controllers that have no work until one of some kinds has an object. Any other runs from the start.
// A row must name every kind whose objects the controller queues, as nothing empties that queue while it waits.
// The exceptions queue few names: those of nodes for DaemonSets, and those of pods' claims for their protection.
var needs = map[string][]schema.GroupVersionResource{
	names.CertificateSigningRequestApprovingController: {signingRequests},
	names.CertificateSigningRequestCleanerController:   {signingRequests},
	names.CertificateSigningRequestSigningController:   {signingRequests},
	names.CronJobController:                            {v1("batch", "cronjobs")},
	names.DaemonSetController:                          {v1("apps", "daemonsets")},
	names.DeploymentController:                         {v1("apps", "deployments")},
	names.DeviceTaintEvictionController:                {resourceClaims, v1("resource.k8s.io", "devicetaintrules")},
	names.DisruptionController:                         {pods, v1("policy", "poddisruptionbudgets")},
	names.EphemeralVolumeController:                    {pods},
	names.HorizontalPodAutoscalerController:            {v1("autoscaling", "horizontalpodautoscalers")},
	names.JobController:                                {jobs, pods},
	names.NodeIpamController:                           {nodes},
	names.PersistentVolumeAttachDetachController:       {nodes, claims, v1("storage.k8s.io", "volumeattachments")},
	names.PersistentVolumeBinderController:             {claims, volumes},
	names.PersistentVolumeClaimProtectionController:    {claims},
	names.PersistentVolumeExpanderController:           {claims},
	names.PersistentVolumeProtectionController:         {volumes},
	names.PodCertificateRequestCleanerController:       {v1("certificates.k8s.io", "podcertificaterequests")},
	names.PodGarbageCollectorController:                {pods},
	names.ReplicaSetController:                         {v1("apps", "replicasets")},
	names.ReplicationControllerController:              {v1("", "replicationcontrollers")},
	names.ResourceClaimController:                      {pods, resourceClaims},
	names.ResourceQuotaController:                      {v1("", "resourcequotas")},
	names.StatefulSetController:                        {v1("apps", "statefulsets")},
	names.StorageVersionMigratorController:             {v1("storagemigration.k8s.io", "storageversionmigrations")},
	names.TaintEvictionController:                      {nodes, pods},
	names.TTLAfterFinishedController:                   {jobs},
	names.TTLController:                                {nodes},
	names.ValidatingAdmissionPolicyStatusController:    {v1("admissionregistration.k8s.io", "validatingadmissionpolicies")},
	names.VolumeAttributesClassProtectionController:    {v1("storage.k8s.io", "volumeattributesclasses")},
}

// fromFirstUse holds a controller's workers and timers back until it can have work. Its handlers queue that meanwhile.
// It runs a controller whose context has ended too, as only that ends its work queues.
func (m *Manager) fromFirstUse(name string, run runFunc) runFunc {
	return func(ctx context.Context) {
		if name == names.NodeLifecycleController {
			m.awaitNode(ctx)
		} else if resources := needs[name]; resources != nil {
			m.api.kinds().AwaitAny(ctx, resources...)
		}
		run(ctx)
	}
}

// awaitNode returns once there is a node, or a pod that names one. It works on any datastore,
// as the controller that waits for it would look for work ten times a second.
func (m *Manager) awaitNode(ctx context.Context) {
	core := m.Informers().Core().V1()
	select {
	case <-lifecycle.FirstObject(core.Nodes().Informer(), func(*corev1.Node) bool { return true }):
	case <-lifecycle.FirstObject(core.Pods().Informer(), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }):
	case <-ctx.Done():
	}
}
