package footprint

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lite/lite/pkg/datadir"
	h "github.com/lite/lite/test/harness"
)

// BenchmarkLargeManifestsInCgroup starts lite twice in 192 MiB, with a file of nearly the largest size. It fails if lite is killed.
func BenchmarkLargeManifestsInCgroup(b *testing.B) {
	configMap := func(i, size int) string {
		return fmt.Sprintf("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: c%d}\ndata:\n  k: %s\n", i, strings.Repeat("x", size))
	}
	var many strings.Builder
	for i := range 30 {
		many.WriteString(configMap(i, 900_000))
	}
	for _, file := range []struct {
		name, text, want string
		code             int
	}{
		{"OneValue", configMap(0, 30<<20), "the API takes no such object", 3},
		{"ThirtyObjects", many.String(), "30 of 30 objects applied", 0},
	} {
		b.Run(file.name, func(b *testing.B) {
			for b.Loop() {
				dir, join := datadir.Dir(b.TempDir()), makeCgroup(b, 192)
				manifests := filepath.Dir(h.WriteFile(b, filepath.Join(b.TempDir(), "large.yaml"), file.text))
				for range 2 {
					cmd := h.ServerCommand(b, dir, "--manifests-dir="+manifests)
					cmd.Args = append([]string{"sh", "-c", `echo $$ > "$0" && exec "$@"`, join, uncachedCopy(b, cmd.Path)}, cmd.Args[1:]...)
					cmd.Path = "/bin/sh"
					s := h.Launch(b, dir, cmd)
					s.WaitReady(b)
					s.Lite(b, "status").Expect(b, file.code, file.want)
					s.Stop(b)
				}
			}
		})
	}
}
