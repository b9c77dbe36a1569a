//go:build linux

package fleet

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	h "github.com/lite/lite/test/harness"
)

func TestOneChangeMakesOneRollout(t *testing.T) {
	t.Parallel()
	_, host := newRegistry(t)
	image := host + "/app:stable"
	retag := func() string {
		content := h.Must(random.Image(10, 1))
		if err := remote.Write(h.Must(name.ParseReference(image)), content); err != nil {
			t.Fatal(err)
		}
		return h.Must(content.Digest()).String()
	}
	first := retag()
	app := func(kind, metadata, argument string) string {
		return workload(kind, metadata, "ready", "", fmt.Sprintf(`volumes: [{name: s, secret: {secretName: s}}],
  containers: [{name: main, image: %q, args: [%s], envFrom: [{configMapRef: {name: c}}]}]`, image, argument))
	}
	const optIn, asReloader = `, annotations: {lite.internal/roll-on: "config,image"}`, `, annotations: {reloader.stakater.com/auto: "true"}`
	secret := func(value string) string {
		return "---\n{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {pin: " + value + "}}\n"
	}
	dir, flags := h.NewDir(t), []string{"--node=simulated", "--manifests-poll-interval=1s"}
	write := func(config, pin, argument string) {
		h.WriteFile(t, filepath.Join(dir.Manifests(), "app.yaml"), configMap("c", config)+secret(pin)+app("Deployment", "web"+optIn, argument)+
			app("StatefulSet", "db"+asReloader, "a")+app("DaemonSet", "agent"+optIn, "a")+app("Deployment", "plain", "a"))
	}
	write("one", "one", "a")
	s := h.StartIn(t, dir, flags...)
	// rolled waits until web, db, agent and plain have had so many templates.
	rolled := func(want string) {
		t.Helper()
		h.Eventually(t, "the revisions "+want, func() error {
			apps, counts := s.Client.AppsV1(), map[string]int{}
			for _, set := range h.Must(apps.ReplicaSets("default").List(t.Context(), metav1.ListOptions{})).Items {
				counts[set.Labels["app"]]++
			}
			for _, revision := range h.Must(apps.ControllerRevisions("default").List(t.Context(), metav1.ListOptions{})).Items {
				counts[revision.Labels["app"]]++
			}
			if got := fmt.Sprint(counts["web"], counts["db"], counts["agent"], counts["plain"]); got != want {
				return errors.New(got)
			}
			return nil
		})
	}
	for kind, phrase := range map[string]string{"deployments": first, "daemonsets": first, "statefulsets": "Secret/s"} {
		awaitList(t, s, "/apis/apps/v1/"+kind, phrase)
	}
	rolled("1 1 1 1")
	write("two", "one", "a")
	rolled("2 2 2 1")

	// A rollout too many would show in the next count.
	s.Stop(t)
	s = h.StartIn(t, dir, flags...)
	s.Kubectl(t, "label", "secret/s", "content=unchanged")
	write("two", "two", "a")
	rolled("3 3 3 1")
	second := retag()
	rolled("4 3 4 1")
	awaitList(t, s, "/api/v1/pods", image+"@"+second)

	// Reloader takes over its own annotation, and drift repair leaves lite's alone.
	s.Apply(t, workload("Deployment", "reloader", "ready", "", "containers: [{name: main, image: ghcr.io/stakater/reloader:v1}]"))
	await(t, s, "statefulset/db", `.metadata.annotations.lite\.internal/roll-on-seen`, "")
	s.Kubectl(t, "patch", "deployment/web", "-p", `{"metadata": {"annotations": {"lite.internal/roll-on": "image,config"}}}`)
	await(t, s, "deployment/web", `.metadata.annotations.lite\.internal/roll-on`, "config,image")
	write("three", "two", "a")
	rolled("5 3 5 1")
	s.Lite(t, "status").Expect(t, 0)
}
