package schema

import (
	"context"
	"fmt"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdvalidation "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/lite/lite/pkg/manifest/parse"
)

// define validates a CRD as the API server does, and keeps it if it is valid.
func (c *Checker) define(crd *apiextensionsv1.CustomResourceDefinition) []Fault {
	crd.Status = apiextensionsv1.CustomResourceDefinitionStatus{}
	apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(crd)
	var internal apiextensions.CustomResourceDefinition
	if err := apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(crd,
		&internal, nil); err != nil {
		return []Fault{{Message: err.Error()}}
	}
	faults := faultsOf(crdvalidation.ValidateCustomResourceDefinition(context.Background(), &internal))
	if len(faults) == 0 {
		c.custom[parse.Kind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}] = crd
	}
	return faults
}

// validator checks the custom resources of one version.
type validator struct {
	structure *structural.Structural
	values    validation.SchemaValidator
	rules     *cel.Validator
	// hasStatus means that the server ignores the status in a manifest.
	hasStatus bool
}

func newValidator(crd *apiextensionsv1.CustomResourceDefinition, version string) (*validator, error) {
	if !apihelpers.HasServedCRDVersion(crd, version) {
		return nil, fmt.Errorf("the CRD %s does not serve version %s", crd.Name, version)
	}
	external, err := apihelpers.GetSchemaForVersion(crd, version)
	if err != nil {
		return nil, err
	}
	var props apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(external.OpenAPIV3Schema,
		&props, nil); err != nil {
		return nil, err
	}
	subresources, err := apihelpers.GetSubresourcesForVersion(crd, version)
	if err != nil {
		return nil, err
	}
	v := &validator{hasStatus: subresources != nil && subresources.Status != nil}
	v.structure, err = structural.NewStructural(&props)
	if err != nil {
		return nil, err
	}
	v.rules = cel.NewValidator(v.structure, true, celconfig.PerCallLimit)
	v.values, _, err = validation.NewSchemaValidator(&props)
	return v, err
}

func (c *Checker) checkCustom(crd *apiextensionsv1.CustomResourceDefinition, gvk runtimeschema.GroupVersionKind, body []byte) []Fault {
	v := c.validators[gvk]
	if v == nil {
		var err error
		v, err = newValidator(crd, gvk.Version)
		if err != nil {
			return []Fault{{"apiVersion", err.Error()}}
		}
		c.validators[gvk] = v
	}
	var object map[string]any
	if err := utiljson.Unmarshal(body, &object); err != nil {
		return []Fault{{Message: err.Error()}}
	}
	metadata, _, unknown, err := objectmeta.GetObjectMetaWithOptions(object, objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: true})
	if err != nil {
		return []Fault{{"metadata", err.Error()}}
	}
	faults := checkMetadata(metadata, crd.Spec.Scope == apiextensionsv1.NamespaceScoped, apivalidation.NameIsDNSSubdomain)
	unknown = append(unknown,
		pruning.PruneWithOptions(object, v.structure, true, structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})...)
	for _, path := range unknown {
		faults = append(faults, unknownField(path))
	}
	defaulting.PruneNonNullableNullsWithoutDefaults(object, v.structure)
	defaulting.Default(object, v.structure)
	if v.hasStatus {
		delete(object, "status")
	}
	faults = append(faults, faultsOf(validation.ValidateCustomResource(nil, object, v.values))...)
	if len(faults) > 0 || v.rules == nil {
		return faults
	}
	errs, _ := v.rules.Validate(context.Background(), nil, v.structure, object, nil, celconfig.RuntimeCELCostBudget)
	return faultsOf(errs)
}
