package apiserver

import (
	"context"
	"errors"
	"sync"
	"time"

	kine "github.com/k3s-io/kine/pkg/server"
	clientv3 "go.etcd.io/etcd/client/v3"
	etcdkubernetes "go.etcd.io/etcd/client/v3/kubernetes"
	corev1 "k8s.io/api/core/v1"
	extensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	extensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"
	registrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	registration "k8s.io/kube-aggregator/pkg/client/informers/externalversions/apiregistration/v1"

	"github.com/lite/lite/pkg/datastore/etcdapi"
	"github.com/lite/lite/pkg/ondemand"
	"github.com/lite/lite/pkg/server/direct"
)

// keyRoot starts every key of the API server's. No flag can change it.
const keyRoot = "/registry/"

// localStore is a datastore that only this process writes to, so the API server knows which kinds are empty.
type localStore struct {
	store  *etcdapi.Server
	client *etcdkubernetes.Client
	kinds  *ondemand.Kinds

	mu          sync.Mutex
	prefixes    map[schema.GroupResource]string // of the kinds whose storage has been made
	apiServices cache.SharedIndexInformer
}

func newLocalStore(store *etcdapi.Server) *localStore {
	l := &localStore{store: store, client: direct.NewClient(store), prefixes: map[schema.GroupResource]string{}}
	l.kinds = &ondemand.Kinds{PrefixOf: l.prefixOf, HasKeys: l.hasKeys}
	return l
}

func (l *localStore) register(resource schema.GroupResource, prefix string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.prefixes[resource] = prefix
	return prefix
}

// follow learns which groups other servers have. Their objects are not in the store.
func (l *localStore) follow(apiServices registration.APIServiceInformer) error {
	l.apiServices = apiServices.Informer()
	wake := func(object any) {
		if service := object.(*registrationv1.APIService); service.Spec.Service != nil {
			l.kinds.Wake(keyRoot + service.Spec.Group + "/")
		}
	}
	_, err := l.apiServices.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: wake, UpdateFunc: func(_, now any) { wake(now) }})
	return err
}

func (l *localStore) prefixOf(resource schema.GroupVersionResource) (prefix string, stored bool) {
	service, found, _ := l.apiServices.GetStore().GetByKey(resource.Version + "." + resource.Group) // a cache's cannot fail
	if found && service.(*registrationv1.APIService).Spec.Service != nil {
		return "", false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if prefix, known := l.prefixes[resource.GroupResource()]; known {
		return prefix, true
	}
	// A custom kind gets its storage at its first request.
	isCustom := resource.Resource != "" && !scheme.Scheme.IsGroupRegistered(resource.Group) && l.apiServices.HasSynced()
	return keyRoot + resource.Group + "/" + resource.Resource + "/", isCustom
}

func (l *localStore) hasKeys(prefix string) bool {
	found := errors.New("found")
	keys := etcdapi.Range(prefix, clientv3.GetPrefixRangeEnd(prefix))
	_, err := l.store.Scan(l.store.Context(), keys, 0, 1, true, func(*kine.KeyValue) error { return found })
	return err != nil
}

// withoutSecrets keeps an admission policy whose parameters are Secrets from an informer that lacks their data.
// Upstream then makes one of its own.
type withoutSecrets struct {
	informers.SharedInformerFactory
}

func (f withoutSecrets) ForResource(resource schema.GroupVersionResource) (informers.GenericInformer, error) {
	if resource.GroupResource() == corev1.Resource("secrets") {
		return nil, errors.New("this informer drops the data of Secrets")
	}
	return f.SharedInformerFactory.ForResource(resource)
}

// convertsByWebhook looks a custom kind up. If it cannot, it reports true.
func (s *Server) convertsByWebhook(resource schema.GroupResource) bool {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	crd, err := extensions.NewForConfigOrDie(s.self).CustomResourceDefinitions().Get(ctx, resource.String(), metav1.GetOptions{})
	return err != nil || crd.Spec.Conversion != nil && crd.Spec.Conversion.Strategy == extensionsv1.WebhookConverter
}
