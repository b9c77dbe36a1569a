package metrics

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/metrics/pkg/apis/metrics"
	"k8s.io/metrics/pkg/apis/metrics/install"
)

// Group returns the API group. The factory must be started afterwards.
func Group(client kubernetes.Interface, cached informers.SharedInformerFactory) *genericapiserver.APIGroupInfo {
	scheme := runtime.NewScheme()
	install.Install(scheme)
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	s := source{client, cached.Core().V1().Nodes().Lister(), cached.Core().V1().Pods().Lister()}
	group := genericapiserver.NewDefaultAPIGroupInfo(metrics.GroupName, scheme, metav1.ParameterCodec, serializer.NewCodecFactory(scheme))
	for _, version := range group.PrioritizedVersions {
		group.VersionedResourcesStorageMap[version.Version] = map[string]rest.Storage{
			"nodes": newKind("nodes", false, &metrics.NodeMetrics{}, &metrics.NodeMetricsList{}, s.nodes),
			"pods":  newKind("pods", true, &metrics.PodMetrics{}, &metrics.PodMetricsList{}, s.pods),
		}
	}
	return &group
}

// kind serves get and list, by the methods of upstream's rest package.
type kind struct {
	rest.TableConvertor
	resource     schema.GroupResource
	namespaced   bool
	object, list runtime.Object
	all          func(context.Context) ([]runtime.Object, error)
}

func newKind(name string, namespaced bool, object, list runtime.Object, all func(context.Context) ([]runtime.Object, error)) *kind {
	resource := metrics.Resource(name)
	return &kind{rest.NewDefaultTableConvertor(resource), resource, namespaced, object, list, all}
}

func (k *kind) New() runtime.Object     { return k.object.DeepCopyObject() }
func (k *kind) NewList() runtime.Object { return k.list.DeepCopyObject() }
func (k *kind) NamespaceScoped() bool   { return k.namespaced }
func (k *kind) Destroy()                {}

// GetSingularName is empty, so that "pod" and "node" keep their meaning.
func (k *kind) GetSingularName() string { return "" }

func (k *kind) Get(ctx context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	found, err := k.matching(ctx, labels.Everything(), fields.OneTermEqualSelector(metav1.ObjectNameField, name))
	if len(found) == 0 {
		return nil, cmp.Or(err, error(apierrors.NewNotFound(k.resource, name)))
	}
	return found[0], nil
}

func (k *kind) List(ctx context.Context, o *internalversion.ListOptions) (runtime.Object, error) {
	found, err := k.matching(ctx, o.LabelSelector, o.FieldSelector)
	if err != nil {
		return nil, err
	}
	list := k.NewList()
	return list, meta.SetList(list, found)
}

func (k *kind) matching(ctx context.Context, byLabel labels.Selector, byField fields.Selector) ([]runtime.Object, error) {
	all, err := k.all(ctx)
	namespace := request.NamespaceValue(ctx)
	all = slices.DeleteFunc(all, func(object runtime.Object) bool {
		m := object.(metav1.Object)
		return namespace != "" && m.GetNamespace() != namespace ||
			byLabel != nil && !byLabel.Matches(labels.Set(m.GetLabels())) ||
			byField != nil && !byField.Matches(fields.Set{metav1.ObjectNameField: m.GetName(), "metadata.namespace": m.GetNamespace()})
	})
	slices.SortFunc(all, func(a, b runtime.Object) int {
		x, y := a.(metav1.Object), b.(metav1.Object)
		return cmp.Or(cmp.Compare(x.GetNamespace(), y.GetNamespace()), cmp.Compare(x.GetName(), y.GetName()))
	})
	return all, err
}
