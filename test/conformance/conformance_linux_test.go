//go:build conformance

// Package conformance runs upstream's conformance tests. Use `make conformance`.
package conformance

import (
	"cmp"
	"encoding/json"
	"flag"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lite/lite/pkg/config"
	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

var (
	tools      = flag.String("tools", "", "the directory of e2e.test and ginkgo, which also gets the report")
	only       = flag.String("only", "", "run just the listed tests that match this regular expression")
	kubernetes = flag.String("kubernetes", "", "the directory of the module k8s.io/kubernetes")
)

func TestLocalNode(t *testing.T) {
	if !box.Enter(t, t.TempDir()) {
		return
	}
	images := suiteImages(t)
	box.MakeSwitch(t)
	box.Mirror(t, box.Gateway, images...) // for pods that always pull
	agent := box.NewHost(t, "agent", 10)
	// The server is also the switch. With br_netfilter, it bridges what it translates, even back to the port that it came from.
	box.Sh(t, "bridge link set dev agent hairpin on")
	for _, dir := range []string{string(box.Data), agent.Data} {
		box.WriteArchive(t, filepath.Join(dir, "images", "suite.tar"), images...)
	}
	s := box.Start(t, "--bind-address=0.0.0.0")
	token := strings.TrimSpace(s.Lite(t, "token", "create").Expect(t, 0).Stdout)
	second := agent.Start(t, "agent", "--server=https://"+box.Gateway+":6443", "--token="+token)
	s.Kubectl(t, "wait", "--for=condition=Ready", "nodes", "--all")
	runSuite(t, config.NodeLocal, func(args ...string) *exec.Cmd {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Env = append(os.Environ(), "KUBECONFIG="+s.Dir.Kubeconfig())
		return cmd
	})
	h.WriteFile(t, filepath.Join(*tools, "server.log"), s.Log())
	h.WriteFile(t, filepath.Join(*tools, "agent.log"), second.Log())
}

func TestSimulatedNode(t *testing.T) {
	// Some tests dial a pod's or a Service's address. Here that reaches no one.
	if !h.InNetworkNamespace(t) {
		return
	}
	runSuite(t, config.NodeSimulated, func(args ...string) *exec.Cmd {
		return h.Command(t, append([]string{"run", "--manifests-dir=manifests", "--"}, args...)...)
	})
}

// runSuite runs the node's tests by a command that has the cluster's KUBECONFIG.
func runSuite(t *testing.T, node config.Node, command func(args ...string) *exec.Cmd) {
	suite, report := filepath.Join(*tools, "e2e.test"), filepath.Join(*tools, string(node)+".json")
	toRun, listed := readList(t, node)

	h.Run(t, exec.Command(suite, "--ginkgo.dry-run", `--ginkgo.focus=\[Conformance\]|Netpol`, "--ginkgo.json-report="+report)).Expect(t, 0)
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
	if len(toRun) == 0 {
		t.Fatalf("ONLY=%s matches no test that tests.txt lists for this node", *only)
	}
	// lite is kubectl when it is called by that name.
	kubectl := filepath.Join(t.TempDir(), "kubectl")
	if err := os.Symlink(h.Binary(t), kubectl); err != nil {
		t.Fatal(err)
	}
	states, passed := map[string]string{}, map[string]int{}
	// Each test of NetworkPolicy has nine pods, so fewer of those fit on the node.
	for _, batch := range []struct {
		netpol        bool
		procs, report string
	}{{false, "12", string(node) + ".json"}, {true, "4", "netpol.json"}} {
		var focus []string
		for _, name := range toRun {
			if strings.Contains(name, " Netpol ") == batch.netpol {
				focus = append(focus, "--focus="+regexp.QuoteMeta(name)+"$")
			}
		}
		if focus == nil {
			continue
		}
		_ = os.Remove(filepath.Join(*tools, batch.report)) // an earlier run's, if there was one
		cmd := command(slices.Concat([]string{
			filepath.Join(*tools, "ginkgo"), "--procs=" + batch.procs, "--timeout=2h", "--no-color", "--silence-skips",
			"--output-dir=" + *tools, "--json-report=" + batch.report, "--junit-report=" + junitReport,
		}, focus, []string{suite, "--", "--provider=skeleton", "--kubectl-path=" + kubectl, "--dump-logs-on-failure=false"})...)
		var log h.Buffer
		cmd.Stdout, cmd.Stderr = io.MultiWriter(os.Stdout, &log), io.MultiWriter(os.Stderr, &log)
		if err := cmd.Run(); err != nil {
			t.Errorf("the suite: %v", err)
		} else if node == config.NodeLocal && !batch.netpol && *only == "" {
			writeSubmission(t, log.String())
		}
		for name, state := range readReport(filepath.Join(*tools, batch.report)) {
			if state != "skipped" {
				states[name] = state
			}
		}
	}
	for _, name := range toRun {
		// A test that skips itself has not passed.
		if states[name] != "passed" {
			t.Errorf("%s: %s", cmp.Or(states[name], "skipped"), name)
			continue
		}
		passed[regexp.MustCompile(`sig-[a-z-]+`).FindString(name)]++
		passed["total"]++
	}
	for _, sig := range slices.Sorted(maps.Keys(passed)) {
		t.Logf("%4d passed: %s", passed[sig], sig)
	}
}

func readList(t *testing.T, node config.Node) (toRun []string, listed map[string]bool) {
	const notSimulated = "== not on the simulated node: "
	listed = map[string]bool{}
	var section string
	for line := range strings.Lines(string(h.Must(os.ReadFile("tests.txt")))) {
		line = strings.TrimSpace(line)
		switch {
		case line == "" || line[0] == '#':
		case strings.HasPrefix(line, "== "):
			section = line
		case section == "== run", strings.HasPrefix(section, notSimulated) && node == config.NodeLocal:
			toRun, listed[line] = append(toRun, line), true
		case strings.HasPrefix(section, notSimulated), strings.HasPrefix(section, "== left out: "):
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
