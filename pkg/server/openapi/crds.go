package openapi

import (
	"context"
	"crypto/sha256"
	"maps"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	extensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	informers "k8s.io/apiextensions-apiserver/pkg/client/informers/externalversions/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder"
	"k8s.io/apiextensions-apiserver/pkg/features"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	genericapiserver "k8s.io/apiserver/pkg/server"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/tools/cache"
)

// crds knows which CRDs are served. It fetches their schemas only to build.
type crds struct {
	client clientset.Interface
	store  cache.Store // of *outline
}

// outline is what is kept of a CRD.
type outline struct {
	metav1.ObjectMeta
	group    string
	versions []string // those that are served
	spec     [sha256.Size]byte
}

// customKind is one served version of a CRD.
type customKind struct {
	crd, version string
	spec         [sha256.Size]byte
}

func watchCRDs(server *genericapiserver.GenericAPIServer) (*crds, error) {
	client, err := clientset.NewForConfig(server.LoopbackClientConfig)
	if err != nil {
		return nil, err
	}
	informer := informers.NewCustomResourceDefinitionInformer(client, 0, nil)
	if err := informer.SetTransform(toOutline); err != nil {
		return nil, err
	}
	return &crds{client, informer.GetStore()},
		server.AddPostStartHook("lite/openapi-crds", func(ctx genericapiserver.PostStartHookContext) error {
			go informer.RunWithContext(ctx)
			return nil
		})
}

func toOutline(object any) (any, error) {
	crd, ok := object.(*extensionsv1.CustomResourceDefinition)
	if !ok {
		return object, nil
	}
	spec, err := crd.Spec.Marshal()
	if err != nil {
		return nil, err
	}
	o := &outline{
		ObjectMeta: metav1.ObjectMeta{Name: crd.Name, ResourceVersion: crd.ResourceVersion},
		group:      crd.Spec.Group, spec: sha256.Sum256(spec),
	}
	for _, version := range crd.Spec.Versions {
		if version.Served && apihelpers.IsCRDConditionTrue(crd, extensionsv1.Established) {
			o.versions = append(o.versions, version.Name)
		}
	}
	return o, nil
}

// byPath groups the kinds by their document's path, each group in a fixed order.
func (c *crds) byPath() map[string][]customKind {
	paths := map[string][]customKind{}
	for _, object := range c.store.List() {
		o := object.(*outline)
		for _, version := range o.versions {
			path := "apis/" + o.group + "/" + version
			paths[path] = append(paths[path], customKind{o.Name, version, o.spec})
		}
	}
	for _, kinds := range paths {
		slices.SortFunc(kinds, func(a, b customKind) int { return strings.Compare(a.crd, b.crd) })
	}
	return paths
}

// all lists the kinds in a fixed order.
func (c *crds) all() (kinds []customKind) {
	paths := c.byPath()
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		kinds = append(kinds, paths[path]...)
	}
	return kinds
}

// maxBuilders bounds the schemas that are in memory at once.
const maxBuilders = 2

// buildEach builds a document for each kind. As upstream does, it leaves out one
// whose schema cannot be published.
func buildEach[Document any](ctx context.Context, c *crds, kinds []customKind, options builder.Options,
	build func(*extensionsv1.CustomResourceDefinition, string, builder.Options) (*Document, error),
) ([]*Document, error) {
	// A client that gives up finds the document built when it tries again.
	ctx = context.WithoutCancel(ctx)
	options.IncludeSelectableFields = utilfeature.DefaultFeatureGate.Enabled(features.CustomResourceFieldSelectors)
	built := make([]*Document, len(kinds))
	var builders errgroup.Group
	builders.SetLimit(min(runtime.GOMAXPROCS(0), maxBuilders))
	for i, kind := range kinds {
		builders.Go(func() error {
			crd, err := c.client.ApiextensionsV1().CustomResourceDefinitions().Get(ctx, kind.crd, metav1.GetOptions{ResourceVersion: "0"})
			if apierrors.IsNotFound(err) {
				return nil
			}
			if err != nil {
				return err
			}
			built[i], err = build(crd, kind.version, options)
			if err != nil {
				built[i] = nil
				utilruntime.HandleErrorWithContext(ctx, err, "Leaving a CRD out of OpenAPI", "crd", kind.crd, "version", kind.version)
			}
			return nil
		})
	}
	err := builders.Wait()
	return slices.DeleteFunc(built, func(document *Document) bool { return document == nil }), err
}
