package version

import (
	"os"
	"strings"
	"testing"

	clientversion "k8s.io/client-go/pkg/version"
	baseversion "k8s.io/component-base/version"
)

// A test binary has no linker flags, like one from `go install`.
func TestUpstreamReportsTheVersionInGoMod(t *testing.T) {
	goMod, err := os.ReadFile("../../go.mod")
	if err != nil {
		t.Fatal(err)
	}
	for _, got := range []string{Kubernetes, baseversion.Get().GitVersion, clientversion.Get().GitVersion} {
		if !strings.Contains(string(goMod), "\tk8s.io/kubernetes "+got+"\n") {
			t.Errorf("%s is not the version in go.mod", got)
		}
	}
	if strings.Contains(string(goMod), "replace") {
		t.Error("a replace directive breaks go install")
	}
}
