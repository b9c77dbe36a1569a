package source_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/manifest/source"
	"github.com/lite/lite/test/harness"
)

func TestChartsAreReadAsHelmCharts(t *testing.T) {
	archive := harness.Chart("app", "1.0.0", nil)
	const named = "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: mine}\nspec: {chart: %s}\n"
	for _, test := range []struct {
		files map[string]string
		want  string
	}{
		{map[string]string{"my-app-v1.2.3-rc.1.tgz": archive, "my-app.values.yaml": "a: 1\n"}, `my-app-v1.2.3-rc.1.tgz my-app a: 1;`},
		{map[string]string{"app-1.0.0.tgz": archive, "app-1.0.0.values.yaml": "a: 2\n"}, `app-1.0.0.tgz app a: 2;`},
		{map[string]string{"x/app/Chart.yaml": "", "x/app/templates/a.yaml": "{{", "x/app.values.yaml": "a: 3\n"}, `x/app/Chart.yaml app a: 3;`},
		{map[string]string{"app.tgz": archive, "app.tgz.skip": ""}, `app.tgz skipped app;`},
		{map[string]string{"app.tgz": archive, "app.values.yaml": "a: [\n"}, `app.tgz opaque app.values.yaml: line`},
		{map[string]string{"app.tgz": archive, "app.values.yaml": ""}, `app.tgz opaque app.values.yaml: the file is empty`},
		{map[string]string{"app.tgz": archive[:len(archive)-1]}, `app.tgz opaque the archive is cut off`},
		{map[string]string{"My App.tgz": archive}, `My App.tgz opaque "My App" cannot name a release`},
		{map[string]string{"app.values.yaml": "a: 1\n"}, `app.values.yaml these are values`},
		{map[string]string{"app.values.yaml": "kind: ConfigMap\n"}, `app.values.yaml opaque apiVersion is missing`},
		{map[string]string{"app.tgz": archive, "b/c.yaml": fmt.Sprintf(named, "../app.tgz")}, `app.tgz included app;b/c.yaml mine;`},
		{map[string]string{"app/Chart.yaml": "", "c.yaml": fmt.Sprintf(named, "./app")}, `app/Chart.yaml included app;c.yaml mine;`},
	} {
		dir := t.TempDir()
		for name, text := range test.files {
			harness.WriteFile(t, filepath.Join(dir, name), text)
		}
		got := ""
		for _, f := range (source.Reader{}).Read(dir).Files {
			words := []string{f.Path}
			for word, holds := range map[string]bool{"skipped": f.Skipped, "included": f.Included, "opaque": f.Opaque} {
				if holds {
					words = append(words, word)
				}
			}
			for i, o := range f.Objects {
				var hc chart.HelmChart
				if err := json.Unmarshal(harness.Must(f.Body(i)), &hc); err != nil {
					t.Fatal(err)
				}
				words = append(words, o.Key.Name, hc.Spec.ValuesContent)
			}
			for _, err := range f.Errors {
				words = append(words, err.Message)
			}
			got += strings.TrimSpace(strings.Join(words, " ")) + ";"
		}
		if !strings.HasPrefix(got, test.want) || strings.HasSuffix(test.want, ";") && got != test.want {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}
