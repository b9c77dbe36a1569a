package logging

import (
	"bytes"
	"errors"
	"io/fs"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/klog/v2"
)

func TestUpstreamInTheJournal(t *testing.T) {
	var out bytes.Buffer
	handler := newJournalHandler(&out, slog.LevelInfo)
	upstream := CaptureUpstream(handler)
	klog.ErrorS(nil, "while starting")
	upstream.SetQuiet(false)

	slog.New(handler).With("a", 1).Info("own")
	slog.New(handler).Error("own error")
	klog.Info("chatter")
	klog.Warning("chatter")
	klog.Background().Info("chatter")
	logrus.Info("chatter")
	klog.ErrorS(errors.New("the object has been modified"), "a lost race")
	for range 100 {
		klog.ErrorS(errors.New("no route"), "webhook failed")
	}
	logrus.Error("from kine")
	for port := range 100 {
		log.Printf("handshake error from 127.0.0.1:%d", port)
	}
	want := "<6>own a=1\n<3>own error\n<4>webhook failed err=\"no route\"\n<4>from kine logger=kine\n<4>handshake error from 127.0.0.1:0\n"
	if out.String() != want {
		t.Errorf("got:\n%swant:\n%s", &out, want)
	}

	go klog.Fatalf("hook %s failed", "rbac")
	if err := <-upstream.Fatal(); !strings.Contains(err.Error(), "hook rbac failed") {
		t.Errorf("got %v", err)
	}
}

func TestWhatIsMissingIsNews(t *testing.T) {
	for text, want := range map[string]bool{
		`syncing: pods "web" not found`: true, `syncing: replicasets.apps "web" not found`: true, `namespace "a" not found`: true,
		`MountVolume.SetUp failed: secret "tls" not found`: false, `serviceaccount "app" not found`: false,
		`storageclass.storage.k8s.io "fast" not found`: false, `deployments/scale.apps "web" not found`: false,
		`snapshotter "native" not found`: false, `failed to sync secret cache: timed out waiting for the condition`: true,
	} {
		if isBenign(text) != want {
			t.Errorf("%s: routine is %t", text, !want)
		}
	}
}

func TestASecondRangeForANodeIsRoutine(t *testing.T) {
	for text, want := range map[string]bool{
		`failed to patch node CIDR: Node "c" is invalid: spec.podCIDRs: Forbidden: node updates may not change podCIDR`: true,
		`Node already has a CIDR allocated. Releasing the new one`:                                                      true,
		`failed to allocate cidr from cluster cidr at idx:0: there are no remaining CIDRs left to allocate`:             false,
	} {
		if isBenign(text) != want {
			t.Errorf("%s: routine is %t", text, !want)
		}
	}
}

// This reads upstream's source, so it also tells when a new release has another way out.
func TestEveryExitOfTheKubeletIsCaught(t *testing.T) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "k8s.io/kubernetes").Output()
	if err != nil {
		t.Fatal(err)
	}
	source, exits := os.DirFS(filepath.Join(strings.TrimSpace(string(dir)), "pkg", "kubelet")), 0
	exit := regexp.MustCompile(`(?:\.Error\(\w+, "([^"]*)".*)?\n\s*os\.Exit\(`)
	if err := fs.WalkDir(source, ".", func(path string, _ fs.DirEntry, err error) error {
		// lite refuses the flags that turn the kubelet's own certificates on.
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") || strings.HasPrefix(path, "certificate/") {
			return err
		}
		text, err := fs.ReadFile(source, path)
		for _, match := range exit.FindAllSubmatch(text, -1) {
			exits++
			if !slices.Contains(kubeletFatalMessages, string(match[1])) {
				t.Errorf("%s exits after %q", path, match[1])
			}
		}
		return err
	}); err != nil || exits == 0 {
		t.Fatalf("found %d exits: %v", exits, err)
	}
}

func TestAnUnfixedErrorIsAFewLinesAnHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		own := slog.New(LimitRepeats(newJournalHandler(&out, slog.LevelInfo)))
		own.Warn("broken", "file", "1.yaml")
		own.Warn("broken", "file", "2.yaml")
		for range 3601 {
			own.Error("cannot renew", "err", "disk full")
			time.Sleep(time.Second)
		}
		want := "<4>broken file=1.yaml\n<4>broken file=2.yaml\n<3>cannot renew err=\"disk full\"\n" +
			strings.Repeat("<3>cannot renew err=\"disk full\" repeats=899\n", 4)
		if out.String() != want {
			t.Errorf("got:\n%swant:\n%s", &out, want)
		}
	})
}
