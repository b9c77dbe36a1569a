//go:build conformance

package conformance

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lite/lite/pkg/version"
	h "github.com/lite/lite/test/harness"
)

const junitReport = "junit_01.xml"

// writeSubmission writes the four files that the CNCF's repository takes, in its layout.
func writeSubmission(t *testing.T, log string) {
	minor := version.Kubernetes[:strings.LastIndex(version.Kubernetes, ".")]
	dir, own := filepath.Join(*tools, minor, "lite"), strings.Fields(h.Lite(t, "version").Expect(t, 0).Stdout)[1]
	for name, content := range map[string]string{
		"e2e.log":      log,
		junitReport:    string(h.Must(os.ReadFile(filepath.Join(*tools, junitReport)))),
		"README.md":    string(h.Must(os.ReadFile(filepath.Join(h.Root(), "docs/conformance.md")))),
		"PRODUCT.yaml": fmt.Sprintf(string(h.Must(os.ReadFile("PRODUCT.yaml"))), own),
	} {
		h.WriteFile(t, filepath.Join(dir, name), content)
	}
	t.Log("the results are in", dir)
}
