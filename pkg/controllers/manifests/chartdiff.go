package manifests

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/lite/lite/pkg/controllers/manifests/cluster"
	"github.com/lite/lite/pkg/controllers/manifests/plan"
	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/manifest/schema"
	"github.com/lite/lite/pkg/manifest/source"
)

// PreviewChart returns the manifests of a HelmChart's release as they are and as they would be, or neither if they are the same.
// declared gives the JSON of an object that the files have, or nil.
type PreviewChart func(ctx context.Context, hc *chart.HelmChart, declared func(parse.Key) []byte) (before, after string, err error)

// changes renders a target that is a HelmChart.
func (preview PreviewChart) changes(ctx context.Context, declared *plan.Declared, t *plan.Target) ([]Change, error) {
	var hc chart.HelmChart
	body, err := t.Body()
	if err := cmp.Or(err, json.Unmarshal(body, &hc)); err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(t.Origin.Dir)
	if err != nil {
		return nil, err
	}
	hc.Namespace, hc.Spec.Chart = t.Key.Namespace, cmp.Or(t.Content().Chart, hc.Spec.Chart)
	metav1.SetMetaDataAnnotation(&hc.ObjectMeta, parse.AnnotationDirectory, dir)
	metav1.SetMetaDataAnnotation(&hc.ObjectMeta, parse.AnnotationFile, t.Origin.File)
	before, after, err := preview(ctx, &hc, func(key parse.Key) (body []byte) {
		if other := declared.ByKey[key]; other != nil {
			body, _ = other.Body() // the cluster's then counts
		}
		return body
	})
	if err != nil {
		return nil, err
	}
	var changes []Change
	scope := schema.NewChecker().Scope
	old, next := objectsOf(before, hc.Target(), scope), objectsOf(after, hc.Target(), scope)
	for _, key := range slices.SortedFunc(maps.Keys(next), parse.Key.Compare) {
		if change, differs := changeOf(key, cluster.Preview{Before: old[key].Object, After: next[key].Object}, true); differs {
			changes = append(changes, change)
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(old), parse.Key.Compare) {
		if object := old[key]; next[key].Object == nil {
			change := Change{Object: objectOf(key), Action: "delete"}
			marks := object.GetAnnotations()
			if chart.Keeps(key.Kind.Protected(), marks[parse.AnnotationPrune]) || marks[chart.Policy] == "keep" {
				change.Action = "release"
			}
			changes = append(changes, change)
		}
	}
	return changes, nil
}

// objectsOf reads a manifest that Helm has accepted.
func objectsOf(manifest, namespace string, scope plan.Scope) map[parse.Key]unstructured.Unstructured {
	objects := map[parse.Key]unstructured.Unstructured{}
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifest)); ; {
		var o unstructured.Unstructured
		if decoder.Decode(&o.Object) != nil {
			return objects
		}
		key := parse.Key{Kind: parse.Kind(o.GroupVersionKind().GroupKind()), Name: o.GetName()}
		if namespaced, _ := scope(key.Kind); namespaced {
			key.Namespace = cmp.Or(o.GetNamespace(), namespace)
		}
		if key.Name != "" {
			objects[key] = o
		}
	}
}

// concernsChart reports whether a HelmChart's own file is in scope, or one that may have its values.
func concernsChart(declared *plan.Declared, t *plan.Target, inScope func(string) bool) bool {
	return t.Key.Kind == parse.HelmChart && slices.ContainsFunc(declared.Targets, func(other *plan.Target) bool {
		isConfig := other.Key.Kind.Group == chart.Group && other.Key.Name == t.Key.Name
		return other.Key.Namespace == t.Key.Namespace && (isConfig || other.Key.Kind == parse.Secret) && inScope(other.Origin.String())
	})
}

// placeChart tries a chart with the values that the directory has for it, or values with its chart. A chart takes the place of its
// other versions. It returns the path to which the diff is narrowed, or "" if trial is neither.
func placeChart(reader source.Reader, dir *source.Dir, trial source.Dir, absolute, place string) string {
	at := filepath.Join(dir.Path, place)
	if len(trial.Files) == 1 && trial.Files[0].Chart == absolute {
		file := source.File{Path: place, Content: reader.ReadChart(absolute, at, source.ValuesFiles(at))}
		if !strings.HasSuffix(place, chart.ArchiveSuffix) {
			file.Path = path.Join(place, chart.Metadata)
		}
		dir.Files = append(slices.DeleteFunc(dir.Files, func(f source.File) bool {
			return f.Chart != "" && filepath.Dir(f.Chart) == filepath.Dir(at) && chart.ReleaseName(f.Chart) == chart.ReleaseName(at)
		}), file)
		return at
	}
	for i, f := range dir.Files {
		if f.Chart != "" && slices.Contains(source.ValuesFiles(f.Chart), at) {
			dir.Files[i].Content = reader.ReadChart(f.Chart, f.Chart, []string{absolute})
			return f.Chart
		}
	}
	return ""
}
