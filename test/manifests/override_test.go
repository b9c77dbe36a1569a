package manifests

import (
	"context"
	"log/slog"
	"path/filepath"
	"testing"
	"testing/fstest"
	"time"

	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/test/harness"
)

func TestLaterDirectoryWins(t *testing.T) {
	t.Parallel()
	site := filepath.Join(t.TempDir(), "site")
	c := start(t, files{
		"base.yaml":      configMap("a", "base") + configMap("b", "base"),
		site + "/a.yaml": configMap("a", "site"),
		site + "/b.yaml": configMap("b", "site"),
	}, site)
	c.Lite(t, "manifests", "list").Expect(t, 0, "0/2, 2 overridden")
	uid := c.get("cm/a").GetUID()
	c.await("cm/a", "data.k", "site")
	c.remove(site + "/a.yaml")
	c.await("cm/a", "data.k", "base")
	if c.get("cm/a").GetUID() != uid {
		t.Error("falling back made the object anew")
	}

	c.restart(func() { c.remove(site) })
	c.awaitHeld("b DirectoryMissing")
	c.await("cm/b", "data.k", "site")
	c.Lite(t, "manifests", "prune").Expect(t, 0, "ConfigMap/default/b reverted")
	c.await("cm/b", "data.k", "base")
	c.awaitHeld()
}

// The controller runs in the test here, which is how it gets a bundle of the
// test's choice. The server's own has no files, and so does nothing.
func TestOverrideOfBundledObjectSurvivesRestart(t *testing.T) {
	t.Parallel()
	c, dir := start(t, nil), t.TempDir()
	run := func() (stop func()) {
		controller, err := manifests.New(manifests.Options{
			Dirs:    []string{dir},
			Bundled: fstest.MapFS{"dns.yaml": {Data: []byte(configMap("dns", "bundled"))}},
			REST:    c.REST,
			Log:     slog.New(slog.NewTextHandler(t.Output(), nil)),
		})
		c.must(err)
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error, 1)
		go func() { done <- controller.Run(ctx) }()
		select {
		case <-controller.Ready():
		case <-time.After(harness.Patience):
			t.Fatal("the first pass did not end")
		}
		return func() {
			cancel()
			c.must(<-done)
		}
	}
	stop := run()
	c.await("cm/dns", "data.k", "bundled")
	c.write(files{dir + "/mine.yaml": configMap("dns", "mine")})
	c.await("cm/dns", "data.k", "mine")
	version := c.get("cm/dns").GetResourceVersion()
	for _, content := range []string{configMap("dns", "mine"), "broken: {"} {
		stop()
		c.write(files{dir + "/mine.yaml": content})
		stop = run()
		if got := c.get("cm/dns"); got.GetResourceVersion() != version {
			t.Errorf("with the file holding %q, a restart changed the override to %v", content, got)
		}
	}
	stop()
}
