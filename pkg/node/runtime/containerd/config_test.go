//go:build linux

package containerd

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAdditions(t *testing.T) {
	const gvisor = "[plugins.\"io.containerd.grpc.v1.cri\".containerd.runtimes.gvisor]\nruntime_type = \"io.containerd.runsc.v1\"\n"
	for added, want := range map[string][]string{
		gvisor:               {"io.containerd.runsc.v1", "io.containerd.runc.v2", `default_runtime_name = "gvisor"`, `sandbox_image = "pause"`},
		"":                   {`"gvisor" is not one of runc`},
		"version = 3":        {"version 2"},
		"root = \"/other\"":  {"its own root"},
		"a = \n":             {"more.toml", "line 1"},
		"plugins = \"oops\"": {"is not one of"},
	} {
		c := Config{Root: "/r", RunDir: "/run/x", SandboxImage: "pause", DefaultRuntime: "gvisor", Additions: filepath.Join(t.TempDir(), "more.toml")}
		if err := os.WriteFile(c.Additions, []byte(added), 0o600); err != nil {
			t.Fatal(err)
		}
		text, err := c.Text()
		for _, phrase := range want {
			if got := fmt.Sprint(string(text), err); !strings.Contains(got, phrase) {
				t.Errorf("%q: want %q in %s", added, phrase, got)
			}
		}
	}
}
