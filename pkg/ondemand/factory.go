package ondemand

import (
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/informers/admissionregistration"
	"k8s.io/client-go/informers/apps"
	"k8s.io/client-go/informers/autoscaling"
	"k8s.io/client-go/informers/batch"
	"k8s.io/client-go/informers/certificates"
	"k8s.io/client-go/informers/coordination"
	"k8s.io/client-go/informers/core"
	"k8s.io/client-go/informers/discovery"
	"k8s.io/client-go/informers/internalinterfaces"
	"k8s.io/client-go/informers/networking"
	"k8s.io/client-go/informers/node"
	"k8s.io/client-go/informers/policy"
	"k8s.io/client-go/informers/rbac"
	"k8s.io/client-go/informers/resource"
	"k8s.io/client-go/informers/scheduling"
	"k8s.io/client-go/informers/storage"
	"k8s.io/client-go/informers/storagemigration"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"
)

// Factory returns one whose new informers sleep while their kind is empty. Those that plain has, or is given later, stay as they are.
// newPlain must make a factory like plain.
func (k *Kinds) Factory(
	plain informers.SharedInformerFactory, newPlain func() informers.SharedInformerFactory,
) informers.SharedInformerFactory {
	if k == nil {
		return plain
	}
	return &factory{SharedInformerFactory: plain, kinds: k, newPlain: newPlain}
}

type factory struct {
	informers.SharedInformerFactory
	kinds    *Kinds
	newPlain func() informers.SharedInformerFactory
}

func (f *factory) InformerFor(example runtime.Object, build internalinterfaces.NewInformerFunc) cache.SharedIndexInformer {
	return f.SharedInformerFactory.InformerFor(example, func(client kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
		// A resource that is misnamed or unknown is not found in the store, and never sleeps.
		var resource schema.GroupVersionResource
		if kinds, _, err := scheme.Scheme.ObjectKinds(example); err == nil {
			resource, _ = meta.UnsafeGuessKindToResource(kinds[0])
		}
		return newInformer(f.kinds, resource, build(client, resync))
	})
}

// ForResource gets in ahead of upstream's, which would make the informer without asking InformerFor.
func (f *factory) ForResource(wanted schema.GroupVersionResource) (informers.GenericInformer, error) {
	for kind, goType := range scheme.Scheme.KnownTypes(wanted.GroupVersion()) {
		if resource, _ := meta.UnsafeGuessKindToResource(wanted.GroupVersion().WithKind(kind)); resource != wanted {
			continue
		}
		generic, err := f.newPlain().ForResource(wanted)
		if err != nil {
			return nil, err
		}
		f.InformerFor(reflect.New(goType).Interface().(runtime.Object),
			func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
				return generic.Informer()
			})
	}
	return f.SharedInformerFactory.ForResource(wanted)
}

// A group asks the factory that it was made with for its informers. Those of a group that is not listed here never sleep.

func (f *factory) Admissionregistration() admissionregistration.Interface {
	return admissionregistration.New(f, "", nil)
}
func (f *factory) Apps() apps.Interface                 { return apps.New(f, "", nil) }
func (f *factory) Autoscaling() autoscaling.Interface   { return autoscaling.New(f, "", nil) }
func (f *factory) Batch() batch.Interface               { return batch.New(f, "", nil) }
func (f *factory) Certificates() certificates.Interface { return certificates.New(f, "", nil) }
func (f *factory) Coordination() coordination.Interface { return coordination.New(f, "", nil) }
func (f *factory) Core() core.Interface                 { return core.New(f, "", nil) }
func (f *factory) Discovery() discovery.Interface       { return discovery.New(f, "", nil) }
func (f *factory) Networking() networking.Interface     { return networking.New(f, "", nil) }
func (f *factory) Node() node.Interface                 { return node.New(f, "", nil) }
func (f *factory) Policy() policy.Interface             { return policy.New(f, "", nil) }
func (f *factory) Rbac() rbac.Interface                 { return rbac.New(f, "", nil) }
func (f *factory) Resource() resource.Interface         { return resource.New(f, "", nil) }
func (f *factory) Scheduling() scheduling.Interface     { return scheduling.New(f, "", nil) }
func (f *factory) Storage() storage.Interface           { return storage.New(f, "", nil) }
func (f *factory) Storagemigration() storagemigration.Interface {
	return storagemigration.New(f, "", nil)
}
