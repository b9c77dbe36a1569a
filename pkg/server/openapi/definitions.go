package openapi

import (
	extensions "k8s.io/apiextensions-apiserver/pkg/apiserver"
	"k8s.io/apimachinery/pkg/runtime"
	namer "k8s.io/apiserver/pkg/endpoints/openapi"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/util/openapi"
	aggregatorscheme "k8s.io/kube-aggregator/pkg/apiserver/scheme"
	aggregatordefinitions "k8s.io/kube-aggregator/pkg/generated/openapi"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	alldefinitions "k8s.io/kubernetes/pkg/generated/openapi"
	metrics "k8s.io/metrics/pkg/apis/metrics/install"
)

func configure(c *genericapiserver.Config) {
	all := prepare(alldefinitions.GetOpenAPIDefinitions)
	usage := runtime.NewScheme()
	metrics.Install(usage)
	names := namer.NewDefinitionNamer(legacyscheme.Scheme, extensions.Scheme, aggregatorscheme.Scheme, usage)
	c.OpenAPIConfig = genericapiserver.DefaultOpenAPIConfig(all, names)
	c.OpenAPIV3Config = genericapiserver.DefaultOpenAPIV3Config(all, names)
	c.OpenAPIConfig.Info.Title, c.OpenAPIV3Config.Info.Title = "Kubernetes", "Kubernetes"
	c.SkipOpenAPIInstallation = true
}

// ForAggregator gives the aggregator's copy of the configuration the few
// definitions that it needs. It builds its own documents at start, and keeps them.
func ForAggregator(c *genericapiserver.Config) {
	v2, v3 := *c.OpenAPIConfig, *c.OpenAPIV3Config
	few := prepare(aggregatordefinitions.GetOpenAPIDefinitions)
	v2.GetDefinitions, v3.GetDefinitions, v3.Definitions = few, few, nil
	c.OpenAPIConfig, c.OpenAPIV3Config = &v2, &v3
}

// prepare applies the feature gates to generated definitions, and makes each
// reference once: that parses a URL, and most are used many times.
func prepare(generated common.GetOpenAPIDefinitions) common.GetOpenAPIDefinitions {
	generated = openapi.GetOpenAPIDefinitionsWithoutDisabledFeatures(generated)
	return func(newRef common.ReferenceCallback) map[string]common.OpenAPIDefinition {
		refs := map[string]spec.Ref{}
		return generated(func(name string) spec.Ref {
			ref, ok := refs[name]
			if !ok {
				ref = newRef(name)
				refs[name] = ref
			}
			return ref
		})
	}
}
