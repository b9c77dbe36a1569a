//go:build conformance

// Package conformance runs upstream's conformance tests. Use `make conformance`.
package conformance

import (
	"encoding/json"
	"flag"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	h "github.com/lite/lite/test/harness"
)

var (
	tools = flag.String("tools", "", "the directory of e2e.test and ginkgo, which also gets the report")
	only  = flag.String("only", "", "run just the listed tests that match this regular expression")
)

func TestConformance(t *testing.T) {
	// Some tests dial a pod's or a Service's address. Here that reaches no one.
	if !h.InNetworkNamespace(t) {
		return
	}
	suite, report := filepath.Join(*tools, "e2e.test"), filepath.Join(*tools, "report.json")
	toRun, listed := readList(t)

	h.Run(t, exec.Command(suite, "--ginkgo.dry-run", `--ginkgo.focus=\[Conformance\]`, "--ginkgo.json-report="+report)).Expect(t, 0)
	for name, state := range readReport(report) {
		if state == "passed" && !listed[name] {
			t.Errorf("tests.txt lacks: %s", name)
		}
	}
	// A dry run calls every test passed, so its report must not be read again.
	if err := os.Remove(report); err != nil {
		t.Fatal(err)
	}

	toRun = slices.DeleteFunc(toRun, func(name string) bool { return !regexp.MustCompile(*only).MatchString(name) })
	args := []string{"run", "--manifests-dir=manifests", "--", filepath.Join(*tools, "ginkgo"),
		"--procs=12", "--timeout=1h", "--no-color", "--silence-skips", "--output-dir=" + *tools, "--json-report=report.json"}
	for _, name := range toRun {
		args = append(args, "--focus="+regexp.QuoteMeta(name)+"$")
	}
	// lite is kubectl when it is called by that name.
	kubectl := filepath.Join(t.TempDir(), "kubectl")
	if err := os.Symlink(h.Binary(t), kubectl); err != nil {
		t.Fatal(err)
	}
	cmd := h.Command(t, append(args, suite, "--", "--provider=skeleton", "--kubectl-path="+kubectl, "--dump-logs-on-failure=false")...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		t.Errorf("the suite: %v", err)
	}

	states, passed := readReport(report), map[string]int{}
	for _, name := range toRun {
		// A test that skips itself has not passed.
		if states[name] != "passed" {
			t.Errorf("%q: %s", states[name], name)
			continue
		}
		passed[regexp.MustCompile(`sig-[a-z-]+`).FindString(name)]++
		passed["total"]++
	}
	for _, sig := range slices.Sorted(maps.Keys(passed)) {
		t.Logf("%4d passed: %s", passed[sig], sig)
	}
}

func readList(t *testing.T) (toRun []string, listed map[string]bool) {
	listed = map[string]bool{}
	var section string
	for line := range strings.Lines(string(h.Must(os.ReadFile("tests.txt")))) {
		switch line = strings.TrimSpace(line); {
		case line == "" || line[0] == '#':
		case strings.HasPrefix(line, "== "):
			section = line
		case section == "== run":
			toRun, listed[line] = append(toRun, line), true
		case strings.HasPrefix(section, "== left out: "):
			listed[line] = true
		default:
			t.Fatalf("tests.txt gives no reason for: %s", line)
		}
	}
	return toRun, listed
}

// readReport returns the state of each test in a Ginkgo report.
func readReport(path string) map[string]string {
	var suites []struct {
		SpecReports []struct {
			ContainerHierarchyTexts           []string
			LeafNodeText, LeafNodeType, State string
		}
	}
	if err := json.Unmarshal(h.Must(os.ReadFile(path)), &suites); err != nil {
		panic(err)
	}
	states := map[string]string{}
	for _, spec := range suites[0].SpecReports {
		if spec.LeafNodeType == "It" {
			states[strings.TrimSpace(strings.Join(append(spec.ContainerHierarchyTexts, spec.LeafNodeText), " "))] = spec.State
		}
	}
	return states
}
