package direct

import (
	"context"
	"maps"
	"net/http"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/storage"

	"github.com/lite/lite/pkg/upstream"
)

// acceptTable is how `kubectl get` asks for a table.
const acceptTable = "application/json;as=Table;v=v1;g=meta.k8s.io"

// view says that a request's answer shows only some of each object.
type view struct {
	// request keeps this from any request that the first one makes.
	request *request.RequestInfo
	isTable bool
}

type viewKey struct{}

// NoteView marks the requests for a table or for metadata. It knows the very headers that client-go sends: any other gets whole objects.
func NoteView(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		accept := r.Header.Get("Accept")
		first, _, _ := strings.Cut(accept, ",")
		isTable := first == acceptTable && r.URL.Query().Get("includeObject") != "Object"
		if info, ok := request.RequestInfoFrom(r.Context()); ok && (isTable || first == upstream.AcceptMetadata) &&
			!strings.Contains(accept, "q=") {
			r = r.WithContext(context.WithValue(r.Context(), viewKey{}, view{request: info, isTable: isTable}))
		}
		next.ServeHTTP(w, r)
	})
}

// trimmer returns nil if the request needs whole objects.
func (s *Storage) trimmer(ctx context.Context, predicate storage.SelectionPredicate) func(runtime.Object) {
	info, _ := request.RequestInfoFrom(ctx)
	switch v, ok := ctx.Value(viewKey{}).(view); {
	case !ok || v.request != info:
		return nil
	// A field selector is applied afterwards, and may name any field.
	case v.isTable || predicate.Field != nil && !predicate.Field.Empty():
		return s.config.DropPayload
	}
	return keepMetadata
}

func keepMetadata(object runtime.Object) {
	if custom, ok := object.(*unstructured.Unstructured); ok {
		maps.DeleteFunc(custom.Object, func(field string, _ any) bool {
			return field != "apiVersion" && field != "kind" && field != "metadata"
		})
		return
	}
	for field, value := range reflect.ValueOf(object).Elem().Fields() {
		if field.Name != "TypeMeta" && field.Name != "ObjectMeta" {
			value.SetZero()
		}
	}
}
