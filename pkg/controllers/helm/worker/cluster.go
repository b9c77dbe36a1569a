package worker

import (
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/kube"
	release "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/lite/lite/pkg/controllers/helm/job"
	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/manifest/parse"
)

// maxHistory is how many revisions a release keeps.
const maxHistory = 5

func (w *worker) connect() error {
	// By this name, a later `helm upgrade` meets no conflict.
	kube.ManagedFieldsManager = "helm"
	api := &rest.Config{Host: w.API, BearerToken: w.Token, UserAgent: "lite-helm", QPS: -1, WarningHandler: rest.NoWarnings{}}
	kinds, err := discovery.NewDiscoveryClientForConfig(api)
	if err != nil {
		return err
	}
	cached := memory.NewMemCacheClient(kinds)
	w.config = action.NewConfiguration()
	getter := clients{api, cached, restmapper.NewDeferredDiscoveryRESTMapper(cached), w.Namespace}
	if err := w.config.Init(getter, w.Namespace, w.Spec.Driver); err != nil {
		return err
	}
	w.config.Releases.MaxHistory = maxHistory
	if !w.Confined && w.Action != job.Preview {
		w.config.Releases.Driver = trusted{w.config.Releases.Driver, chart.ErrUntrusted(w.Namespace, w.Name, w.Spec)}
	}
	w.config.KubeClient = &keeper{w.config.KubeClient.(*kube.Client), &w.result.Kept, w.KeepData}
	return nil
}

// clients stands in for a kubeconfig, and caches nothing on disk.
type clients struct {
	api       *rest.Config
	kinds     discovery.CachedDiscoveryInterface
	mapper    meta.RESTMapper
	namespace string
}

func (c clients) ToRESTConfig() (*rest.Config, error) { return rest.CopyConfig(c.api), nil }

func (c clients) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) { return c.kinds, nil }

func (c clients) ToRESTMapper() (meta.RESTMapper, error) { return c.mapper, nil }

func (c clients) ToRawKubeConfigLoader() clientcmd.ClientConfig {
	overrides := &clientcmd.ConfigOverrides{Context: clientcmdapi.Context{Namespace: c.namespace}}
	return clientcmd.NewDefaultClientConfig(clientcmdapi.Config{}, overrides)
}

// keeper gives a release the safeguard that pruning has: Helm deletes nothing that takes data along.
type keeper struct {
	*kube.Client
	kept *[]string
	// always overrules an annotation that allows it.
	always bool
}

func (k *keeper) Delete(objects kube.ResourceList, policy metav1.DeletionPropagation) (*kube.Result, []error) {
	objects = objects.Filter(k.mayDelete)
	if len(objects) == 0 {
		return &kube.Result{}, nil
	}
	return k.Client.Delete(objects, policy)
}

func (k *keeper) Update(before, after kube.ResourceList, options ...kube.ClientUpdateOption) (*kube.Result, error) {
	return k.Client.Update(before.Filter(func(o *resource.Info) bool { return after.Contains(o) || k.mayDelete(o) }), after, options...)
}

func (k *keeper) mayDelete(o *resource.Info) bool {
	object, err := meta.Accessor(o.Object)
	if err != nil {
		return false
	}
	key := parse.Key{Kind: parse.Kind(o.Mapping.GroupVersionKind.GroupKind()), Namespace: o.Namespace, Name: o.Name}
	annotations := object.GetAnnotations()
	keeps := chart.Keeps(key.Kind.Protected(), annotations[parse.AnnotationPrune]) || k.always && key.Kind.Protected()
	if annotations[release.HookAnnotation] != "" || !keeps {
		return true
	}
	if !slices.Contains(*k.kept, key.String()) {
		*k.kept = append(*k.kept, key.String())
	}
	return false
}

// deleteLeftovers removes what only a revision that failed or was cut short has made. Helm compares with the last good one alone.
func (w *worker) deleteLeftovers(failed, deployed *release.Release) {
	client := w.config.KubeClient
	before, errBefore := client.Build(strings.NewReader(failed.Manifest), false)
	after, errAfter := client.Build(strings.NewReader(deployed.Manifest), false)
	if errBefore != nil || errAfter != nil {
		return
	}
	_, _ = client.Delete(before.Difference(after).Filter(func(o *resource.Info) bool {
		if o.Get() != nil {
			return false
		}
		object, err := meta.Accessor(o.Object)
		if err != nil {
			return false
		}
		marks := object.GetAnnotations()
		return marks[chart.AnnotationRelease] == w.Name && marks[chart.AnnotationTarget] == w.Namespace &&
			marks[kube.ResourcePolicyAnno] != kube.KeepPolicy
	}), metav1.DeletePropagationBackground) // the release is sound without this
}
