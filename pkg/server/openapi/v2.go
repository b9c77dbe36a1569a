package openapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"golang.org/x/sync/errgroup"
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
	v2Path   = "/openapi/v2"
	jsonType = "application/json"
)

// Filter answers for version 2 in front of the aggregator. That would parse the
// built-in groups' document and keep it for good, so it is given an empty one,
// and its own is merged in here.
func (d *Documents) Filter(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == v2Path {
			d.serveV2(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

func serveEmptyV2(w http.ResponseWriter, _ *http.Request) {
	_, _ = io.WriteString(w, `{"swagger": "2.0", "paths": {}}`) // the aggregator reads from memory
}

func (d *Documents) serveV2(w http.ResponseWriter, r *http.Request) {
	contentType := negotiate(w, r, "v2")
	if contentType == "" {
		return
	}
	aggregated, etag, err := downloader.NewCacheableDownloader("aggregator", &downloader.Downloader{},
		d.aggregator.Handler.NonGoRestfulMux).Get()
	if err != nil {
		responsewriters.InternalError(w, r, err)
		return
	}
	kinds := d.crds.all()
	d.serve(w, r, answerKey{v2Path, contentType}, d.hash(fmt.Sprint(etag, kinds)), func(b *built) ([]byte, error) {
		whole, err := d.buildV2(r.Context(), b, kinds, aggregated)
		if err != nil {
			return nil, err
		}
		if contentType == jsonType {
			return whole.MarshalJSON()
		}
		return toProtobuf(whole)
	})
}

func (d *Documents) buildV2(ctx context.Context, b *built, kinds []customKind, aggregated *spec.Swagger) (*spec.Swagger, error) {
	var static errgroup.Group
	if b.staticV2 == nil {
		static.Go(func() (err error) {
			b.staticV2, err = d.buildStaticV2()
			return err
		})
	}
	custom, err := buildEach(ctx, d.crds, kinds, crdbuilder.Options{V2: true}, crdbuilder.BuildOpenAPIV2)
	if err := errors.Join(err, static.Wait()); err != nil {
		return nil, err
	}
	for _, document := range custom {
		document.Definitions = handler.PruneDefaults(document.Definitions)
	}
	whole, err := crdbuilder.MergeSpecs(b.staticV2, custom...)
	if err != nil {
		return nil, err
	}
	return whole, aggregator.MergeSpecsIgnorePathConflictRenamingDefinitionsAndParameters(whole, aggregated)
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
