package openapi

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/emicklei/go-restful/v3"
	"k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/mux"
	"k8s.io/apiserver/pkg/server/routes"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/handler3"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

const v3Path = "/openapi/v3"

// v3Source is a document that may not have been built. Upstream's hash is of
// the content; this one is of the inputs, so the index builds nothing.
type v3Source struct {
	hash    string
	service *restful.WebService // for a built-in path
	kinds   []customKind        // for any other
}

// installV3 serves a server's documents to the aggregator, which asks for the
// index every second. custom may be nil.
func (d *Documents) installV3(server *genericapiserver.GenericAPIServer, custom *crds) {
	static := map[string]v3Source{}
	for _, service := range server.Handler.GoRestfulContainer.RegisteredWebServices() {
		var operations []string
		for _, route := range service.Routes() {
			operations = append(operations, route.Method+" "+route.Path)
		}
		slices.Sort(operations)
		static[service.RootPath()[1:]] = v3Source{hash: d.hash(strings.Join(operations, "\n")), service: service}
	}
	sources := func() map[string]v3Source {
		if custom == nil {
			return static
		}
		all := map[string]v3Source{}
		for path, kinds := range custom.byPath() {
			all[path] = v3Source{hash: d.hash(fmt.Sprint(kinds)), kinds: kinds}
		}
		for path, source := range static {
			all[path] = source
		}
		return all
	}
	server.Handler.NonGoRestfulMux.HandleFunc(v3Path, func(w http.ResponseWriter, _ *http.Request) {
		index := handler3.OpenAPIV3Discovery{Paths: map[string]handler3.OpenAPIV3DiscoveryGroupVersion{}}
		for path, source := range sources() {
			index.Paths[path] = handler3.OpenAPIV3DiscoveryGroupVersion{ServerRelativeURL: source.url(path)}
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(index) // the aggregator reads from memory
	})
	server.Handler.NonGoRestfulMux.HandlePrefix(v3Path+"/", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path := strings.TrimPrefix(r.URL.Path, v3Path+"/")
		if source, ok := sources()[path]; ok {
			d.serveV3(w, r, path, source)
		} else {
			http.NotFound(w, r)
		}
	}))
}

func (d *Documents) hash(inputs string) string {
	sum := sha256.Sum256([]byte(d.salt + "\x00" + inputs))
	return fmt.Sprintf("%X", sum[:16])
}

func (s v3Source) url(path string) string {
	return v3Path + "/" + strings.TrimSuffix(path, "/") + "?hash=" + s.hash
}

func (d *Documents) serveV3(w http.ResponseWriter, r *http.Request, path string, source v3Source) {
	hash := r.URL.Query().Get("hash")
	if hash != "" && hash != source.hash {
		http.Redirect(w, r, source.url(path), http.StatusMovedPermanently)
		return
	}
	contentType := negotiate(w, r, "v3")
	if contentType == "" {
		return
	}
	if hash != "" {
		w.Header().Set("Cache-Control", "public, immutable")
		w.Header().Set("Expires", time.Now().AddDate(1, 0, 0).UTC().Format(http.TimeFormat))
	}
	d.serve(w, r, answerKey{path, contentType}, func() string { return source.hash }, func(b *built, w io.Writer) error {
		service, err := d.buildV3(r.Context(), b, path, source)
		if err != nil {
			return err
		}
		// Upstream's service gives its bytes only to a request.
		recorder := httptest.NewRecorder()
		service.HandleGroupVersion(recorder, &http.Request{URL: &url.URL{Path: r.URL.Path}, Header: http.Header{"Accept": {contentType}}})
		if recorder.Code != http.StatusOK || recorder.Body.Len() == 0 {
			return fmt.Errorf("the OpenAPI document of %s cannot be encoded", path)
		}
		_, err = recorder.Body.WriteTo(w)
		return err
	})
}

func (d *Documents) buildV3(ctx context.Context, b *built, path string, source v3Source) (*handler3.OpenAPIService, error) {
	if source.service != nil {
		config := *d.v3
		if b.definitions == nil {
			b.definitions = config.GetDefinitions(func(name string) spec.Ref {
				name, _ = config.GetDefinitionName(name)
				return spec.MustCreateRef("#/components/schemas/" + common.EscapeJsonPointer(name))
			})
		}
		config.Definitions = b.definitions
		return routes.OpenAPI{V3Config: &config}.InstallV3(restful.NewContainer().Add(source.service), mux.NewPathRecorderMux(path)), nil
	}
	each, err := buildEach(ctx, d.crds, source.kinds, builder.Options{}, builder.BuildOpenAPIV3)
	if err != nil {
		return nil, err
	}
	merged, err := builder.MergeSpecsV3(each...)
	if err != nil {
		return nil, err
	}
	service := handler3.NewOpenAPIService()
	service.UpdateGroupVersion(path, merged)
	return service, nil
}
