package host

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datadir"
)

func TestCheckNamesWhatToDo(t *testing.T) {
	const base, short = "nft mount umount", "/var/lib/lite"
	noWasm := []config.Feature{config.FeatureWasm}
	for name, c := range map[string]struct {
		programs, dir, runtime string
		disabled               []config.Feature
		says, omits            string
	}{
		"Debian":                       {programs: "nft", dir: short, says: "mount, umount on the PATH: run `apt install mount`"},
		"Fedora":                       {programs: "dnf mount umount", dir: short, says: "`dnf install nftables`"},
		"WebAssembly needs no runtime": {programs: base, dir: short, omits: "runc"},
		"without it, containers do":    {programs: base, dir: short, disabled: noWasm, says: "`apt install containerd runc`"},
		"a runtime of the user's own":  {programs: base, dir: short, disabled: noWasm, runtime: "unix:///run/crio.sock", omits: "runc"},
		"a path of 60 bytes":           {programs: base, dir: "/" + strings.Repeat("a", 59), omits: "--data-dir"},
		"a path of 61 bytes":           {programs: base, dir: "/" + strings.Repeat("a", 60), says: "--data-dir"},
		"a path that splits a mount":   {programs: base, dir: "/data/a,b", says: "--data-dir"},
	} {
		t.Run(name, func(t *testing.T) {
			path := t.TempDir()
			t.Setenv("PATH", path)
			for program := range strings.FieldsSeq(c.programs) {
				if err := os.WriteFile(filepath.Join(path, program), nil, 0o700); err != nil {
					t.Fatal(err)
				}
			}
			cfg := config.Default()
			cfg.DataDir, cfg.Local.Disabled, cfg.Local.RuntimeEndpoint = datadir.Dir(c.dir), c.disabled, c.runtime
			// This machine may lack other things too.
			var got string
			if err := Check(cfg); err != nil {
				got = err.Error()
			}
			if !strings.Contains(got, c.says) || c.omits != "" && strings.Contains(got, c.omits) {
				t.Errorf("got %q, want it with %q and without %q", got, c.says, c.omits)
			}
		})
	}
}
