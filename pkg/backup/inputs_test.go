package backup

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/manifest/chart"
)

func TestARestoredChartFolderIsTheSameChart(t *testing.T) {
	s := cluster(t, t.TempDir(), "a")
	root := filepath.Join(s.DataDir.Manifests(), "app")
	for _, name := range []string{chart.Metadata, ".helmignore", "files/.env", ".git/config"} {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(root, name), []byte(name), 0o600))
	}
	dir := datadir.Dir(t.TempDir())
	_, err := restoreFile(t.Context(), create(t, s, Manual).Path, dir)
	must(t, err)
	before, err := chart.Digest(root)
	must(t, err)
	if after, err := chart.Digest(filepath.Join(dir.Manifests(), "app")); after != before {
		t.Errorf("the restored chart differs: %v", err)
	}
	if _, err := os.Stat(filepath.Join(dir.Manifests(), "app", ".git")); err == nil {
		t.Error("the backup holds .git")
	}
}
