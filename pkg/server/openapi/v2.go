package openapi

import (
	"bytes"
	"context"
	"crypto/sha512"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/NYTimes/gziphandler"
	"github.com/munnerz/goautoneg"
	crdbuilder "k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	downloader "k8s.io/kube-aggregator/pkg/controllers/openapi/aggregator"
	"k8s.io/kube-openapi/pkg/aggregator"
	"k8s.io/kube-openapi/pkg/builder"
	"k8s.io/kube-openapi/pkg/common/restfuladapter"
	"k8s.io/kube-openapi/pkg/handler"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

const (
	v2Path = "/openapi/v2"

	jsonType          = "application/json"
	protobufType      = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf"
	olderProtobufType = "application/com.github.proto-openapi.spec.v2@v1.0+protobuf"
)

// v2Document is the one document of version 2, and what it was made from.
type v2Document struct {
	static     *spec.Swagger
	aggregated downloader.CacheableDownloader

	kinds          []customKind
	aggregatedETag string
	whole          *spec.Swagger
	json, protobuf []byte
	etag           string
}

// Filter answers for version 2 in front of the aggregator. That would parse the
// built-in groups' document and keep it for good, so it is given an empty one,
// and its own is merged in here.
func (d *Documents) Filter(next http.Handler) http.Handler {
	v2 := gziphandler.GzipHandler(http.HandlerFunc(d.serveV2))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == v2Path {
			v2.ServeHTTP(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

func serveEmptyV2(w http.ResponseWriter, _ *http.Request) {
	_, _ = io.WriteString(w, `{"swagger": "2.0", "paths": {}}`) // the aggregator reads from memory
}

func (d *Documents) serveV2(w http.ResponseWriter, r *http.Request) {
	w.Header().Add("Vary", "Accept")
	format := jsonType
	if accept := r.Header.Get("Accept"); accept != "" {
		format = goautoneg.Negotiate(accept, []string{jsonType, protobufType, olderProtobufType})
	}
	if format == "" {
		w.WriteHeader(http.StatusNotAcceptable)
		return
	}
	var body []byte
	var etag string
	if err := d.use(func(b *built) (err error) {
		if err := d.updateV2(r.Context(), &b.v2); err != nil {
			return err
		}
		if body, etag = b.v2.json, b.v2.etag; format == jsonType {
			return nil
		}
		if b.v2.protobuf == nil {
			b.v2.protobuf, err = toProtobuf(b.v2.whole)
		}
		body, format = b.v2.protobuf, protobufType
		return err
	}); err != nil {
		responsewriters.InternalError(w, r, err)
		return
	}
	w.Header().Set("Content-Type", format)
	w.Header().Set("Etag", etag)
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(body))
}

func (d *Documents) updateV2(ctx context.Context, v *v2Document) (err error) {
	if v.static == nil {
		if v.static, err = d.buildStaticV2(); err != nil {
			return err
		}
		v.aggregated = downloader.NewCacheableDownloader("aggregator", &downloader.Downloader{}, d.aggregator.Handler.NonGoRestfulMux)
	}
	aggregated, aggregatedETag, err := v.aggregated.Get()
	if err != nil {
		return err
	}
	kinds := d.crds.all()
	if v.whole != nil && v.aggregatedETag == aggregatedETag && slices.Equal(v.kinds, kinds) {
		return nil
	}

	*v = v2Document{static: v.static, aggregated: v.aggregated, kinds: kinds, aggregatedETag: aggregatedETag}
	custom, err := buildEach(ctx, d.crds, kinds, crdbuilder.Options{V2: true}, crdbuilder.BuildOpenAPIV2)
	if err != nil {
		return err
	}
	for _, document := range custom {
		document.Definitions = handler.PruneDefaults(document.Definitions)
	}
	whole, err := crdbuilder.MergeSpecs(v.static, custom...)
	if err != nil {
		return err
	}
	if err := aggregator.MergeSpecsIgnorePathConflictRenamingDefinitionsAndParameters(whole, aggregated); err != nil {
		return err
	}
	if v.json, err = whole.MarshalJSON(); err != nil {
		return err
	}
	v.whole, v.etag = whole, fmt.Sprintf(`"%X"`, sha512.Sum512(v.json))
	return nil
}

func (d *Documents) buildStaticV2() (*spec.Swagger, error) {
	// The servers all have /version, and the builder refuses a path twice.
	services := d.servers[0].Handler.GoRestfulContainer.RegisteredWebServices()
	roots := map[string]bool{}
	for _, service := range services {
		roots[service.RootPath()] = true
	}
	for _, service := range d.servers[1].Handler.GoRestfulContainer.RegisteredWebServices() {
		if !roots[service.RootPath()] {
			services = append(services, service)
		}
	}
	config := *d.v2
	static, err := builder.BuildOpenAPISpecFromRoutes(restfuladapter.AdaptWebServices(services), &config)
	if err != nil {
		return nil, err
	}
	static.Definitions = handler.PruneDefaults(static.Definitions)
	return static, nil
}
