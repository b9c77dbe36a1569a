// Package cached makes the caches behind listers, for tests that need no server.
package cached

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/scheme"
)

// Objects returns a factory, never to be started, whose informers hold the objects of some YAML documents.
func Objects(t testing.TB, documents string) informers.SharedInformerFactory {
	t.Helper()
	factory := informers.NewSharedInformerFactory(nil, 0)
	for document := range strings.SplitSeq(strings.TrimPrefix(documents, "---\n"), "\n---\n") {
		object, kind, err := scheme.Codecs.UniversalDeserializer().Decode([]byte("# not JSON\n"+document), nil, nil)
		if err != nil {
			t.Fatalf("%v in %s", err, document)
		}
		resource, _ := meta.UnsafeGuessKindToResource(*kind)
		informer, err := factory.ForResource(resource)
		if err == nil {
			err = informer.Informer().GetStore().Add(object)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return factory
}
