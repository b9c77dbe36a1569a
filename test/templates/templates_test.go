// Package templates checks that the linker of scripts/linker keeps every method that a template can call.
package templates

import (
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/urfave/cli/v2"
	"helm.sh/helm/v4/pkg/chart/common"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	explain "k8s.io/kubectl/pkg/explain/v2"
	kubectltemplates "k8s.io/kubectl/pkg/util/templates"

	h "github.com/lite/lite/test/harness"
)

// inputs has, for each package that uses templates, the types of the data and of the functions that it gives them.
var inputs = map[string][]reflect.Type{
	"github.com/spf13/cobra":             {reflect.TypeFor[cobra.Command]()},
	"k8s.io/kubectl/pkg/explain/v2":      {reflect.TypeFor[explain.TemplateContext]()},
	"k8s.io/kubectl/pkg/util/templates":  {reflect.TypeFor[kubectltemplates.CommandGroup](), reflect.TypeFor[pflag.FlagSet]()},
	"k8s.io/cli-runtime/pkg/printers":    nil, // -o go-template gets decoded JSON
	"k8s.io/apiserver/pkg/server/routes": nil, // a list of strings
	"golang.org/x/net/trace":             nil, // its own types, and times
	"github.com/google/cel-go/cel":       nil, // prompts for language models, which Kubernetes does not use
	"github.com/urfave/cli/v2":           {reflect.TypeFor[cli.App](), reflect.TypeFor[cli.Command]()},
	"html/template":                      nil,
	"github.com/spf13/cast":              nil, // converts html/template's strings
	"helm.sh/helm/v4/pkg/action":         nil, // a template for names, which lite does not use
	"github.com/Masterminds/sprig/v3":    resultsOf(sprig.TxtFuncMap()),
	// Files is of a type that this package does not export. A chart in test/manifests calls its methods.
	"helm.sh/helm/v4/pkg/engine": {
		reflect.TypeFor[common.Capabilities](), reflect.TypeFor[common.Values](),
		reflect.TypeFor[helmchart.Metadata](), reflect.TypeFor[time.Time](),
	},
}

func resultsOf(functions template.FuncMap) (types []reflect.Type) {
	for _, function := range functions {
		types = append(types, reflect.TypeOf(function))
	}
	return types
}

// kept reports whether the list names a package.
func kept(list []string, path string) bool {
	return slices.ContainsFunc(list, func(line string) bool {
		return line == path || strings.HasSuffix(line, "/") && strings.HasPrefix(path, line)
	})
}

func keptPackages() []string {
	return strings.Split(string(h.Must(os.ReadFile(filepath.Join(h.Root(), "scripts/linker/template-packages.txt")))), "\n")
}

func TestEveryUserOfTemplatesIsKnown(t *testing.T) {
	list := exec.Command("go", "list", "-deps", "-f", "{{.ImportPath}} {{.Imports}}", "./cmd/lite")
	list.Dir = h.Root()
	for line := range strings.Lines(string(h.Must(list.Output()))) {
		fields := strings.Fields(strings.NewReplacer("[", "", "]", "").Replace(line))
		path, imports := fields[0], fields[1:]
		uses := slices.Contains(imports, "text/template") || slices.Contains(imports, "html/template")
		// lite's own templates are fixed, and its tests run each of them in the built binary.
		if _, known := inputs[path]; uses && !known && !strings.HasPrefix(path, "github.com/lite/lite/") {
			t.Errorf("%s uses templates: add the types that it gives them to inputs", path)
		}
	}
}

func TestTheLinkerKeepsWhatTemplatesReach(t *testing.T) {
	list, seen := keptPackages(), map[reflect.Type]bool{}
	var walk func(typ reflect.Type, way string)
	walk = func(typ reflect.Type, way string) {
		if seen[typ] || typ.Kind() == reflect.Interface {
			return
		}
		seen[typ] = true
		if typ.PkgPath() != "" {
			if reflect.PointerTo(typ).NumMethod() > 0 && !kept(list, typ.PkgPath()) {
				t.Errorf("add %s to scripts/linker/template-packages.txt, as a template can call the methods of %s", typ.PkgPath(), way)
			}
			for method := range reflect.PointerTo(typ).Methods() {
				walk(method.Type, way+"."+method.Name)
			}
		}
		switch typ.Kind() {
		case reflect.Func:
			if typ.NumOut() > 0 {
				walk(typ.Out(0), way)
			}
		case reflect.Struct:
			for _, field := range reflect.VisibleFields(typ) {
				if field.IsExported() {
					walk(field.Type, way+"."+field.Name)
				}
			}
		case reflect.Map:
			walk(typ.Key(), way)
			walk(typ.Elem(), way)
		case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Chan:
			walk(typ.Elem(), way)
		}
	}
	for _, types := range inputs {
		for _, typ := range types {
			walk(typ, typ.String())
		}
	}
}

func TestTheBinaryRunsKubectlsTemplates(t *testing.T) {
	s := h.Start(t)
	for want, args := range map[string][]string{
		"Basic Commands":     {"--help"},
		"kubectl create job": {"create", "job", "--help"},
		"--kubeconfig":       {"options"},
		"VERSION:    v1":     {"explain", "deployment.spec", "--recursive"},
		"kubernetes 443 true": {"get", "service", "kubernetes", "-o",
			`go-template={{.metadata.name}} {{(index .spec.ports 0).port}} {{exists . "spec"}}`},
	} {
		if got := s.Kubectl(t, args...); !strings.Contains(got, want) {
			t.Errorf("kubectl %s: want %q in:\n%s", args, want, got)
		}
	}
}
