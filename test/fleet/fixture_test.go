// Package fleet tests sources of manifests and roll-on through the built binary.
package fleet

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/jsonpath"

	h "github.com/lite/lite/test/harness"
)

var (
	// Each use of a key of cosign's takes a run of scrypt, so this one is in the clear.
	privateKey = filepath.Join(h.Root(), "test/fleet/testdata/signer.key")
	publicKey  = filepath.Join(h.Root(), "test/fleet/testdata/signer.pub")
	sopsFiles  = filepath.Join(h.Root(), "pkg/manifest/sops/testdata")
)

// newRegistry returns its host and port.
func newRegistry(t *testing.T) (*httptest.Server, string) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	return server, server.Listener.Addr().String()
}

type files map[string]string

func (f files) write(t testing.TB, dir string) string {
	for name, text := range f {
		h.WriteFile(t, filepath.Join(dir, name), text)
	}
	return dir
}

// with returns a copy that has more files.
func (f files) with(more files) files {
	all := maps.Clone(f)
	maps.Copy(all, more)
	return all
}

func tryPush(t testing.TB, f files, to string, flags ...string) h.Result {
	t.Helper()
	return h.Run(t, h.Command(t, slices.Concat([]string{"manifests", "push", f.write(t, t.TempDir()), to}, flags)...))
}

// push signs, and returns the digest.
func push(t *testing.T, f files, to string, flags ...string) string {
	t.Helper()
	words := strings.Fields(tryPush(t, f, to, append(flags, "--key", privateKey)...).Expect(t, 0).Stdout)
	return words[len(words)-1]
}

func configMap(name, value string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {value: %q}}\n", name, value)
}

// workload has pods that do as outcome says, on a simulated node.
func workload(kind, metadata, outcome, spec, podSpec string) string {
	name, _, _ := strings.Cut(metadata, ",")
	return fmt.Sprintf(`---
{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {selector: {matchLabels: {app: %s}}, %s
  template: {metadata: {labels: {app: %[3]s}, annotations: {lite.internal/simulate: %[5]s}}, spec: {%s}}}}
`, kind, metadata, name, spec, outcome, cmp.Or(podSpec, "containers: [{name: main, image: example.com/app:1}]"))
}

// lookUp takes KIND/NAME in the namespace default, and a JSONPath. It returns "NotFound" for an object that is not there.
func lookUp(t *testing.T, s *h.Server, object, path string) string {
	kind, name, _ := strings.Cut(object, "/")
	collection := "/api/v1/namespaces/default/" + kind + "s"
	switch kind {
	case "namespace":
		collection = "/api/v1/namespaces"
	case "deployment", "statefulset", "daemonset":
		collection = "/apis/apps/v1/namespaces/default/" + kind + "s"
	}
	text, err := s.Client.Discovery().RESTClient().Get().AbsPath(collection, name).DoRaw(t.Context())
	if apierrors.IsNotFound(err) {
		return "NotFound"
	}
	var (
		content map[string]any
		out     strings.Builder
	)
	query := jsonpath.New("").AllowMissingKeys(true)
	if err := cmp.Or(err, json.Unmarshal(text, &content), query.Parse("{"+path+"}"), query.Execute(&out, content)); err != nil {
		return err.Error()
	}
	return out.String()
}

func await(t *testing.T, s *h.Server, object, path, want string) {
	t.Helper()
	h.Eventually(t, fmt.Sprintf("%q at %s of %s", want, path, object), func() error {
		if got := lookUp(t, s, object, path); got != want {
			return errors.New(got)
		}
		return nil
	})
}

func awaitGone(t *testing.T, s *h.Server, object string) {
	t.Helper()
	await(t, s, object, ".kind", "NotFound")
}

// awaitList waits until the JSON of a list has the phrase.
func awaitList(t *testing.T, s *h.Server, path, phrase string) {
	t.Helper()
	h.Eventually(t, phrase+" in "+path, func() error {
		if text, err := s.Client.Discovery().RESTClient().Get().AbsPath(path).DoRaw(t.Context()); !strings.Contains(string(text), phrase) {
			return fmt.Errorf("%s (%v)", text, err)
		}
		return nil
	})
}
