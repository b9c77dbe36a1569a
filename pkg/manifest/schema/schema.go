// Package schema checks objects without a server: built-in kinds against their
// Go types, and custom resources against their CRDs.
package schema

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	baseversion "k8s.io/component-base/version"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"sigs.k8s.io/json"

	"github.com/lite/lite/pkg/manifest/parse"
)

// Fault is something that the API server would refuse.
type Fault struct {
	// Field is the path of the field at fault, if there is one.
	Field   string
	Message string
}

// ErrNoSchema means that an object's kind is neither built in nor defined by a
// CRD that was checked.
var ErrNoSchema = errors.New("no schema")

// Checker checks objects. A CRD must be checked before its custom resources.
type Checker struct {
	builtIn *runtime.Scheme
	custom  map[parse.Kind]*apiextensionsv1.CustomResourceDefinition
	// validators holds the compiled schemas of the custom kinds met so far.
	validators map[runtimeschema.GroupVersionKind]*validator
}

// NewChecker returns a checker that knows the built-in kinds.
func NewChecker() *Checker {
	builtIn := runtime.NewScheme()
	utilruntime.Must(clientscheme.AddToScheme(builtIn))
	utilruntime.Must(apiextensionsv1.AddToScheme(builtIn))
	utilruntime.Must(apiregistrationv1.AddToScheme(builtIn))
	return &Checker{
		builtIn:    builtIn,
		custom:     map[parse.Kind]*apiextensionsv1.CustomResourceDefinition{},
		validators: map[runtimeschema.GroupVersionKind]*validator{},
	}
}

// Check returns the faults of an object whose JSON is body.
func (c *Checker) Check(o *parse.Object, body []byte) ([]Fault, error) {
	kind := o.Key.Kind
	gvk := runtimeschema.GroupVersionKind{Group: kind.Group, Version: o.Version, Kind: kind.Kind}
	if crd := c.custom[kind]; crd != nil {
		return c.checkCustom(crd, gvk, body), nil
	}
	typed, err := c.builtIn.New(gvk)
	object, isObject := typed.(metav1.Object)
	switch {
	case err != nil && strings.Contains(kind.Group, ".") && !c.builtIn.IsGroupRegistered(kind.Group):
		return nil, ErrNoSchema
	case !isObject:
		return []Fault{{"kind", fmt.Sprintf("Kubernetes has no kind %s in %s: check both names", gvk.Kind, gvk.GroupVersion())}}, nil
	case isRemoved(typed):
		return []Fault{{"apiVersion", fmt.Sprintf("%s is no longer served: use a newer version", gvk.GroupVersion())}}, nil
	}
	if faults := decode(body, typed); len(faults) > 0 {
		return faults, nil
	}
	nameRule := func(name string, _ bool) []string { return content.IsPathSegmentName(name) }
	if kind.Group == "" && kind.Kind != "Event" || kind.Group == "apps" || kind.Group == "batch" {
		nameRule = apivalidation.NameIsDNSSubdomain
	}
	namespaced, _ := c.Scope(kind)
	if faults := checkMetadata(object, namespaced, nameRule); len(faults) > 0 {
		return faults, nil
	}
	if crd, ok := typed.(*apiextensionsv1.CustomResourceDefinition); ok {
		return c.define(crd), nil
	}
	return nil, nil
}

func isRemoved(object runtime.Object) bool {
	lifecycle, ok := object.(interface{ APILifecycleRemoved() (major, minor int) })
	if !ok {
		return false
	}
	major, minor := lifecycle.APILifecycleRemoved()
	return major > 0 && version.MustParse(baseversion.DefaultKubeBinaryVersion).AtLeast(version.MajorMinor(uint(major), uint(minor)))
}

var wrongType = regexp.MustCompile(`cannot unmarshal (\w+).* into Go struct field \w*\.(\S+) of type (\S+)`)

func decode(body []byte, into any) []Fault {
	unknown, err := json.UnmarshalStrict(body, into, json.DisallowUnknownFields)
	if err != nil {
		if m := wrongType.FindStringSubmatch(err.Error()); m != nil {
			return []Fault{{m[2], fmt.Sprintf("%s: expected %s, not %s", m[2], m[3], m[1])}}
		}
		return []Fault{{Message: err.Error()}}
	}
	var faults []Fault
	for _, err := range unknown {
		var at json.FieldError
		if errors.As(err, &at) {
			faults = append(faults, unknownField(at.FieldPath()))
		}
	}
	return faults
}

func unknownField(path string) Fault { return Fault{path, path + ": unknown field"} }

func checkMetadata(object metav1.Object, namespaced bool, nameRule apivalidation.ValidateNameFunc) []Fault {
	if !namespaced {
		object.SetNamespace("")
	}
	return faultsOf(apivalidation.ValidateObjectMetaAccessor(object, object.GetNamespace() != "", nameRule, field.NewPath("metadata")))
}

func faultsOf(errs field.ErrorList) []Fault {
	var faults []Fault
	for _, err := range errs {
		// The value may be huge, and the line leads to it.
		err.BadValue = field.OmitValueType{}
		faults = append(faults, Fault{err.Field, err.Error()})
	}
	return faults
}
