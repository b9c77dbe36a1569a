package manifests

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/test/harness"
)

func TestDrift(t *testing.T) {
	t.Parallel()
	server := start(t, files{
		"app.yaml": configMap("edited", "v") + configMap("deleted", "v") + configMap("replaced", "v") +
			secret("s", "right") + deployment("web"),
		"shop.yaml":  namespace("shop") + configMap("inside, namespace: shop", "v"),
		"crd.yaml":   widgetCRD("") + widget("w", "size: 1"),
		"fight.yaml": configMap("contested", "v"),
		"skip.yaml":  configMap("frozen", "v") + configMap("frozen2", "v"),
	})

	t.Run("declared fields are restored and others left", func(t *testing.T) {
		c := server.in(t)
		c.patch("cm/edited", `{"data": {"k": "wrong", "extra": "mine"}}`)
		c.await("cm/edited", "data", "map[extra:mine k:v]")
		c.patch("cm/edited", `{"data": {"k": null}}`)
		c.await("cm/edited", "data", "map[extra:mine k:v]")
		c.patch("secret/s", `{"stringData": {"password": "wrong"}}`)
		c.await("secret/s", "data.password", "cmlnaHQ=")
		c.Kubectl(t, "scale", "deployment/web", "--replicas=3")
		c.await("deploy/web", "spec.replicas", "1")
		c.patch("widget/w", `{"spec": {"size": 2}}`)
		c.await("widget/w", "spec.size", "1")
	})

	t.Run("a deleted object comes back", func(t *testing.T) {
		c := server.in(t)
		c.delete("cm/deleted")
		c.await("cm/deleted", "data.k", "v")
		c.awaitOutput("kubectl events --for configmap/deleted", "Restored", c.path("app.yaml"))
	})

	t.Run("an object stripped of its marks stays lite's", func(t *testing.T) {
		c := server.in(t)
		c.Kubectl(t, "replace", "-f", harness.WriteFile(t, t.TempDir()+"/x.yaml", configMap("replaced", "wrong")))
		c.await("cm/replaced", "data.k", "v")
		if got := c.get("cm/replaced").GetAnnotations(); got["lite.internal/created"] != "ConfigMap/default/replaced" {
			t.Errorf("its annotations are %v", got)
		}
	})

	t.Run("a deleted namespace and CRD come back with their objects", func(t *testing.T) {
		c := server.in(t)
		old := map[string]string{}
		for _, ref := range []string{"cm/shop/inside", "widget/w"} {
			old[ref] = string(c.get(ref).GetUID())
		}
		c.delete("ns/shop")
		c.delete("crd/widgets.example.com")
		for ref, uid := range old {
			harness.Eventually(t, "a new "+ref, func() error {
				object, err := c.lookUp(ref)
				if err == nil && string(object.GetUID()) == uid {
					return fmt.Errorf("it is the old one")
				}
				return err
			})
		}
		c.awaitFile("crd.yaml", manifests.StateApplied)
		c.patch("widget/w", `{"spec": {"size": 2}}`)
		c.await("widget/w", "spec.size", "1")
	})

	t.Run("a fight backs off and is reported", func(t *testing.T) {
		c := server.in(t)
		for range 6 {
			c.await("cm/contested", "data.k", "v")
			c.patch("cm/contested", `{"data": {"k": "theirs"}}`)
		}
		c.awaitFile("fight.yaml", manifests.StateContested, `"rival" keeps changing`)
		c.await("cm/contested", "data.k", "v")
		c.write(files{"fight.yaml": object("v1", "ConfigMap", "contested", "")})
		c.awaitFile("fight.yaml", manifests.StateApplied)
	})

	t.Run("a skipped file is frozen", func(t *testing.T) {
		c := server.in(t)
		c.write(files{"skip.yaml.skip": ""})
		c.awaitFile("skip.yaml", manifests.StateSkipped)
		c.patch("cm/frozen", `{"data": {"k": "by hand"}}`)
		c.write(files{"skip.yaml": configMap("frozen", "new") + configMap("frozen2", "new"), "sentinel.yaml": configMap("sentinel", "v")})
		c.awaitFile("sentinel.yaml", manifests.StateApplied)
		c.awaitHeld("frozen FileSkipped", "frozen2 FileSkipped")
		if got := field(c.get("cm/frozen"), "data.k") + "," + field(c.get("cm/frozen2"), "data.k"); got != "by hand,v" {
			t.Errorf("the frozen objects hold %s", got)
		}
		c.remove("skip.yaml.skip")
		c.await("cm/frozen", "data.k", "new")
	})
}

func TestApplyOnce(t *testing.T) {
	t.Parallel()
	const once = ", annotations: {lite.internal/apply: once}"
	c := start(t, files{"seed.yaml": configMap("edited"+once, "seed") + configMap("deleted"+once, "seed") + configMap("sentinel", "v")})
	check := func() {
		t.Helper()
		c.patch("cm/sentinel", `{"data": {"k": "wrong"}}`)
		c.await("cm/sentinel", "data.k", "v")
		if _, err := c.lookUp("cm/deleted"); err == nil || field(c.get("cm/edited"), "data.k") != "mine" {
			t.Fatal("an apply-once object was restored")
		}
	}
	c.patch("cm/edited", `{"data": {"k": "mine"}}`)
	c.delete("cm/deleted")
	check()
	c.restart(func() { c.must(os.Rename(c.path("seed.yaml"), c.path("moved.yaml"))) })
	check()
	if got := field(c.get("cm/edited"), "metadata.annotations"); !strings.Contains(got, "moved.yaml") {
		t.Errorf("the move is not recorded: %s", got)
	}

	c.write(files{"moved.yaml": configMap("edited"+once, "changed")})
	c.await("cm/edited", "data.k", "changed")

	// What has left the directory starts afresh when it comes back.
	c.awaitGone("cm/sentinel")
	c.write(files{"again.yaml": configMap("deleted"+once, "seed")})
	c.await("cm/deleted", "data.k", "seed")
}
