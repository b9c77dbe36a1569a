package openapi

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/emicklei/go-restful/v3"
	crdbuilder "k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	downloader "k8s.io/kube-aggregator/pkg/controllers/openapi/aggregator"
	"k8s.io/kube-openapi/pkg/aggregator"
	"k8s.io/kube-openapi/pkg/builder"
	"k8s.io/kube-openapi/pkg/common"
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
	var kinds []customKind
	inputs := func() string {
		kinds = d.crds.all()
		return d.hash(fmt.Sprint(etag, kinds))
	}
	d.serve(w, r, answerKey{v2Path, contentType}, inputs, func(_ *built, w io.Writer) error {
		if contentType == jsonType {
			return d.writeV2(r.Context(), &jsonEncoder{w: w}, kinds, aggregated)
		}
		return d.writeV2(r.Context(), protobufEncoder{w}, kinds, aggregated)
	})
}

// kindsAtOnce is how many custom kinds are built before their paths are written.
const kindsAtOnce = 8

// writeV2 merges what upstream merges, in its order. The paths are most of the document's memory, so those of each part are written
// at once, and only their names stay, for the merge to see.
func (d *Documents) writeV2(ctx context.Context, out encoder, kinds []customKind, aggregated *spec.Swagger) error {
	var whole *spec.Swagger
	written := map[string]bool{}
	flush := func() error {
		fresh := map[string]spec.PathItem{}
		for path, item := range whole.Paths.Paths {
			if !written[path] {
				fresh[path], written[path], whole.Paths.Paths[path] = item, true, spec.PathItem{}
			}
		}
		return out.paths(whole, fresh)
	}

	config := d.staticConfig()
	for _, service := range d.staticServices() {
		part, err := builder.BuildOpenAPISpecFromRoutes(restfuladapter.AdaptWebServices([]*restful.WebService{service}), config)
		if err != nil {
			return err
		}
		if whole == nil {
			whole = new(*part)
			whole.Parameters = map[string]spec.Parameter{}
		}
		// The name of a shared parameter has a hash of its content, so the parts agree.
		maps.Copy(whole.Parameters, part.Parameters)
		maps.Copy(whole.Definitions, part.Definitions)
		maps.Copy(whole.Paths.Paths, part.Paths.Paths)
		if err := flush(); err != nil {
			return err
		}
	}
	whole.Definitions = handler.PruneDefaults(whole.Definitions)

	for some := range slices.Chunk(kinds, kindsAtOnce) {
		custom, err := buildEach(ctx, d.crds, some, crdbuilder.Options{V2: true}, crdbuilder.BuildOpenAPIV2)
		if err != nil {
			return err
		}
		for _, document := range custom {
			document.Definitions = handler.PruneDefaults(document.Definitions)
		}
		whole, err = crdbuilder.MergeSpecs(whole, custom...)
		if err == nil {
			err = flush()
		}
		if err != nil {
			return err
		}
	}
	if err := aggregator.MergeSpecsIgnorePathConflictRenamingDefinitionsAndParameters(whole, aggregated); err != nil {
		return err
	}
	if err := flush(); err != nil {
		return err
	}
	whole.Paths.Paths = nil
	return out.rest(whole)
}

// staticConfig makes the definitions once, which the builder would for each part.
func (d *Documents) staticConfig() *common.Config {
	config := *d.v2
	var definitions map[string]common.OpenAPIDefinition
	config.GetDefinitions = func(ref common.ReferenceCallback) map[string]common.OpenAPIDefinition {
		if definitions == nil {
			definitions = d.v2.GetDefinitions(ref)
		}
		return definitions
	}
	return &config
}

// staticServices has /version once, though each server has it.
func (d *Documents) staticServices() (services []*restful.WebService) {
	for _, server := range d.servers {
		for _, service := range server.Handler.GoRestfulContainer.RegisteredWebServices() {
			if !slices.ContainsFunc(services, func(s *restful.WebService) bool { return s.RootPath() == service.RootPath() }) {
				services = append(services, service)
			}
		}
	}
	// Upstream installs the groups in no fixed order, and the same document must have the same ETag.
	slices.SortFunc(services, func(a, b *restful.WebService) int { return strings.Compare(a.RootPath(), b.RootPath()) })
	return services
}
