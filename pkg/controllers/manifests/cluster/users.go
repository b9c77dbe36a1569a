package cluster

import (
	"context"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/lite/lite/pkg/manifest/parse"
)

// Users finds the ConfigMaps, Secrets and service accounts of a namespace without which a pod could not start again,
// or a new one could not be made. It maps each to one of its users.
func (c *Client) Users(ctx context.Context, namespace string) (map[parse.Key]string, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	users := map[parse.Key]string{}
	note := func(object runtime.Object) error {
		kind, spec := podsOf(object)
		if spec == nil {
			return nil
		}
		use := func(used parse.Kind) podutil.Visitor {
			return func(name string) bool {
				users[parse.Key{Kind: used, Namespace: namespace, Name: name}] = kind + " " + object.(metav1.Object).GetName()
				return true
			}
		}
		pod := &corev1.Pod{Spec: *spec}
		podutil.VisitPodConfigmapNames(pod, use(parse.ConfigMap))
		podutil.VisitPodSecretNames(pod, use(parse.Secret))
		use(parse.ServiceAccount)(spec.ServiceAccountName)
		return nil
	}
	// A later user takes the place of an earlier, so the one that people know comes last.
	for _, list := range []pager.ListPageFunc{
		pages(c.core.Pods(namespace).List), pages(c.core.ReplicationControllers(namespace).List), pages(c.apps.ReplicaSets(namespace).List),
		pages(c.batch.Jobs(namespace).List), pages(c.batch.CronJobs(namespace).List),
		pages(c.apps.Deployments(namespace).List), pages(c.apps.StatefulSets(namespace).List), pages(c.apps.DaemonSets(namespace).List),
	} {
		if err := pager.New(list).EachListItem(ctx, metav1.ListOptions{}, note); err != nil {
			return nil, err
		}
	}
	return users, nil
}

// Finalized names an object of a CRD that has finalizers. It returns "" if there is none, or none can be read, as when
// the CRD's conversion webhook has gone.
func (c *Client) Finalized(ctx context.Context, crd string) (name string) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	plural, group, _ := strings.Cut(crd, ".")
	var versions metav1.APIGroup
	if c.core.RESTClient().Get().AbsPath("/apis", group).Do(ctx).Into(&versions) != nil {
		return ""
	}
	for _, version := range versions.Versions {
		list := pages(c.objects(Resource{Group: group, Version: version.Version, Name: plural}, "").List)
		if pager.New(list).EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
			if object := item.(metav1.Object); len(object.GetFinalizers()) > 0 {
				name = path.Join(crd, object.GetNamespace(), object.GetName())
			}
			return nil
		}) == nil {
			break
		}
	}
	return name
}

func pages[L runtime.Object](list func(context.Context, metav1.ListOptions) (L, error)) pager.ListPageFunc {
	return func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	}
}

// podsOf returns the spec of the pods that an object runs or will make, or nil if there are none.
func podsOf(object runtime.Object) (kind string, spec *corev1.PodSpec) {
	when := func(kind string, active bool, spec *corev1.PodSpec) (string, *corev1.PodSpec) {
		if !active {
			return "", nil
		}
		return kind, spec
	}
	switch o := object.(type) {
	case *corev1.Pod:
		return when("the Pod", !podutil.IsPodTerminal(o), &o.Spec)
	case *corev1.ReplicationController:
		return when("the ReplicationController", *o.Spec.Replicas > 0, &o.Spec.Template.Spec)
	case *appsv1.ReplicaSet:
		return when("the ReplicaSet", *o.Spec.Replicas > 0, &o.Spec.Template.Spec)
	case *appsv1.StatefulSet:
		return "the StatefulSet", &o.Spec.Template.Spec
	case *appsv1.Deployment:
		return "the Deployment", &o.Spec.Template.Spec
	case *appsv1.DaemonSet:
		return "the DaemonSet", &o.Spec.Template.Spec
	case *batchv1.Job:
		return when("the Job", !hasFinished(o), &o.Spec.Template.Spec)
	case *batchv1.CronJob:
		return "the CronJob", &o.Spec.JobTemplate.Spec.Template.Spec
	}
	return "", nil
}

func hasFinished(job *batchv1.Job) bool {
	return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) && c.Status == corev1.ConditionTrue
	})
}
