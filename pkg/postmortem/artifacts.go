package postmortem

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

const logFile, podsFile, eventsFile, objectsDir = "lite.log", "unready.txt", "events.txt", "objects"

// Artifacts is a directory for what explains a failure.
type Artifacts struct {
	Dir string
	// Log is written as the cluster runs, so it is there even if lite is killed.
	Log *os.File
	// made are the directories that are lite's to remove, the deepest first.
	made []string
}

// NewArtifacts refuses a directory that holds anything, so that it neither mixes two runs nor overwrites a file.
func NewArtifacts(dir string) (*Artifacts, error) {
	if entries, _ := os.ReadDir(dir); len(entries) > 0 { // any error comes again below
		return nil, fmt.Errorf("%s is not empty: remove it, or give each run a directory of its own", dir)
	}
	a := &Artifacts{Dir: dir}
	for path := filepath.Clean(dir); path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			a.made = append(a.made, path)
		}
	}
	err := os.MkdirAll(dir, 0o755)
	if err != nil {
		return nil, err
	}
	a.Log, err = os.OpenFile(filepath.Join(dir, logFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	return a, err
}

// Discard removes what a run that succeeded has written.
func (a *Artifacts) Discard() {
	// The command may have removed the log, or added files of its own.
	_ = os.Remove(a.Log.Name())
	for _, dir := range a.made {
		_ = os.Remove(dir)
	}
}

// Save writes the lines of Unready, the events, and a file for each resource that has objects. It goes on after an error.
func (a *Artifacts) Save(ctx context.Context, config *rest.Config, unready []string) error {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Join(a.Dir, objectsDir), 0o755); err != nil {
		return err
	}
	var pods, history bytes.Buffer
	for _, line := range unready {
		fmt.Fprintln(&pods, line)
	}
	events, err := listEvents(ctx, client.CoreV1())
	for _, e := range events {
		fmt.Fprintf(&history, "%s %-7s %s\n", lastSeen(e).UTC().Format(time.RFC3339), e.Type, describe(e))
	}
	err = errors.Join(err, a.write(podsFile, pods.Bytes()), a.write(eventsFile, history.Bytes()))
	return errors.Join(err, a.saveObjects(ctx, config, client.Discovery()))
}

func (a *Artifacts) write(name string, content []byte) error {
	return os.WriteFile(filepath.Join(a.Dir, name), content, 0o644)
}

func (a *Artifacts) saveObjects(ctx context.Context, config *rest.Config, kinds discovery.DiscoveryInterface) error {
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	// An aggregated API with no backend gives an error beside the other groups.
	lists, err := kinds.ServerPreferredResources()
	errs := []error{err}
	stored := discovery.SupportsAllVerbs{Verbs: []string{"list", "watch"}}
	listable, err := discovery.GroupVersionResources(discovery.FilteredBy(stored, lists))
	errs = append(errs, err)
	for resource := range listable {
		name := resource.GroupResource().String()
		if name == "events" || name == "events.events.k8s.io" {
			continue
		}
		list, err := client.Resource(resource).List(ctx, metav1.ListOptions{})
		if err == nil && len(list.Items) > 0 {
			err = a.saveList(resource, list.Items)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errors.Join(errs...)
}

func (a *Artifacts) saveList(resource schema.GroupVersionResource, objects []unstructured.Unstructured) error {
	var file bytes.Buffer
	for _, object := range objects {
		object.SetManagedFields(nil)
		// With HELM_DRIVER=configmap, a release's record holds the chart's Secrets and values.
		release := resource.GroupResource() == corev1.Resource("configmaps") && object.GetLabels()["owner"] == "helm"
		if release || resource.GroupResource() == corev1.Resource("secrets") {
			// Tools such as kubectl apply keep a copy of the values in an annotation.
			for _, path := range [][]string{{"data"}, {"metadata", "annotations"}} {
				if err := redact(object, path); err != nil {
					return err
				}
			}
		}
		text, err := yaml.Marshal(object.Object)
		if err != nil {
			return err
		}
		fmt.Fprintf(&file, "---\n%s", text)
	}
	return a.write(filepath.Join(objectsDir, resource.GroupResource().String()+".yaml"), file.Bytes())
}

// redact keeps the keys of a map, which are what a pod can miss.
func redact(object unstructured.Unstructured, path []string) error {
	values, found, err := unstructured.NestedStringMap(object.Object, path...)
	if !found || err != nil {
		unstructured.RemoveNestedField(object.Object, path...)
		return nil
	}
	for key := range values {
		values[key] = "(removed)"
	}
	return unstructured.SetNestedStringMap(object.Object, values, path...)
}
