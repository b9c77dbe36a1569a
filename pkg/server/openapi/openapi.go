// Package openapi builds the API's OpenAPI documents when they are asked for,
// and keeps only the compressed answers. Upstream builds them all at start and keeps
// them several times over, which is a third of an idle server's memory.
//
// The builders are upstream's, and so is the aggregator, which still fetches
// the documents of aggregated APIs. This package stands in for the handlers and
// controllers of the two servers behind it: the built-in groups and the CRDs.
package openapi

import (
	"runtime/debug"
	"sync"
	"time"

	genericapiserver "k8s.io/apiserver/pkg/server"
	aggregator "k8s.io/kube-aggregator/pkg/apiserver"
	"k8s.io/kube-openapi/pkg/common"
)

// keep is how long what was built outlives the last request. One kubectl
// command makes several.
const keep = 15 * time.Second

// Documents serves /openapi/v2 and /openapi/v3.
type Documents struct {
	v2   *common.Config
	v3   *common.OpenAPIV3Config
	salt string

	// Install sets these.
	aggregator *genericapiserver.GenericAPIServer
	servers    []*genericapiserver.GenericAPIServer
	crds       *crds

	answers answers

	// mu also keeps to one build at a time, which bounds their memory.
	mu     sync.Mutex
	built  *built
	expiry *time.Timer
}

// built is what one build leaves for the next. It is dropped together.
type built struct {
	definitions map[string]common.OpenAPIDefinition
}

// New gives c its OpenAPI settings. Clients cache a document for good under a
// hash of its routes and of salt, so salt must hold all else that can change it.
func New(c *genericapiserver.Config, salt string) *Documents {
	configure(c)
	return &Documents{v2: c.OpenAPIConfig, v3: c.OpenAPIV3Config, salt: salt}
}

// Install must be called once the chain is built, and before its PrepareRun.
func (d *Documents) Install(chain *aggregator.APIAggregator) (err error) {
	// Server-side apply has made its own, smaller models of them by now. Their
	// builder left a function of its own behind, which holds them too.
	d.v3.Definitions, d.v3.GetOperationIDAndTagsFromRoute = nil, nil

	d.aggregator = chain.GenericAPIServer
	builtIn := d.aggregator.NextDelegate().(*genericapiserver.GenericAPIServer)
	extensions := builtIn.NextDelegate().(*genericapiserver.GenericAPIServer)
	d.servers = []*genericapiserver.GenericAPIServer{builtIn, extensions}
	d.crds, err = watchCRDs(d.aggregator)
	if err != nil {
		return err
	}
	d.installV3(builtIn, nil)
	d.installV3(extensions, d.crds)
	extensions.Handler.NonGoRestfulMux.HandleFunc(v2Path, serveEmptyV2)
	return nil
}

// use runs f alone, on what was built lately.
func (d *Documents) use(f func(*built) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.expiry != nil {
		d.expiry.Stop()
	}
	defer func() { d.expiry = time.AfterFunc(keep, d.drop) }()
	if d.built == nil {
		d.built = &built{}
	}
	return f(d.built)
}

func (d *Documents) drop() {
	d.mu.Lock()
	d.built = nil
	d.mu.Unlock()
	// An idle server would not collect for minutes.
	debug.FreeOSMemory()
}
