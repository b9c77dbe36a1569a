package manifests

import (
	"os/exec"
	"strings"
	"testing"

	helmjob "github.com/lite/lite/pkg/controllers/helm/job"
	"github.com/lite/lite/test/harness"
)

// spared are the packages that cmd/lite/helminit leaves uninitialised.
var spared = []string{
	"github.com/santhosh-tekuri/jsonschema/v6", "github.com/asaskevich/govalidator", "sigs.k8s.io/controller-runtime/pkg/client/apiutil",
}

func TestOnlyHelmsProcessInitialisesItsCostlyPackages(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"lite", helmjob.Program, "/bin/" + helmjob.Program} {
		cmd := harness.Command(t, "version")
		cmd.Args[0], cmd.Env = name, []string{"GODEBUG=inittrace=1"}
		trace := harness.Run(t, cmd).Stderr
		if isHelm := strings.Contains(trace, "reading the job"); isHelm != (name == helmjob.Program) {
			t.Errorf("%s runs Helm: %v", name, isHelm)
		}
		for _, path := range spared {
			if got := strings.Contains(trace, "init "+path+" "); got != (name == helmjob.Program) {
				t.Errorf("%s initialises %s: %v", name, path, got)
			}
		}
	}
}

func TestOnlyTheWorkerLeadsToThosePackages(t *testing.T) {
	t.Parallel()
	list := exec.Command("go", "list", "-deps", "-f", "{{.ImportPath}} {{join .Imports \" \"}}", "./cmd/lite")
	list.Dir = harness.Root()
	// A package comes after those that it imports.
	leads := map[string]bool{}
	for _, path := range spared {
		leads[path] = true
	}
	for line := range strings.Lines(string(harness.Must(list.Output()))) {
		path, imports, _ := strings.Cut(strings.TrimSpace(line), " ")
		for imported := range strings.FieldsSeq(imports) {
			if leads[imported] && !strings.HasSuffix(path, "/pkg/controllers/helm/worker") {
				leads[path] = true
				if strings.HasPrefix(path, "github.com/lite/lite/") {
					t.Fatalf("%s imports %s, which needs a package that cmd/lite/helminit leaves uninitialised", path, imported)
				}
			}
		}
	}
}
