package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/lite/lite/pkg/status"
	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/imagetest"
	"github.com/lite/lite/test/node/box"
)

const (
	memory = 512 << 20
	// recovery is the longest that a site may take. The kubelet's back-off alone can be five minutes.
	recovery = 7 * time.Minute
)

// site is one device, its disk, and the web server that it pulls from.
type site struct {
	*testing.T
	random *rand.Rand
	host   *box.Host
	// card is the image of an ext4 file system, which is mounted at disk.
	card, disk string
	// bundle is the directory that is pushed, and published is where it goes.
	bundle, published string
	release           int
	// binaries are two versions of lite, of which the first is installed.
	binaries [2]string
	client   *client
}

func newSite(t *testing.T, random *rand.Rand) *site {
	h.RequireRoot(t, "mkfs.ext4")
	work := t.TempDir()
	s := &site{
		T: t, random: random, card: work + "/card.img", disk: work + "/disk", bundle: work + "/bundle", published: work + "/www/site.tar.gz",
		binaries: [2]string{work + "/first/lite", work + "/lite"},
	}
	box.Sh(t, fmt.Sprintf(`cp -r testdata/bundle %s; cd %s; mkdir disk www first; ln -s %s first/lite; cp first/lite .; echo next >>lite
		mkfs.ext4 -q -m 0 card.img 1500M`, s.bundle, work, h.Binary(t)))
	s.mount()
	t.Cleanup(func() { box.Try(t, "umount --lazy "+s.disk) })
	s.host = box.NewHostOn(t, "device", 10, s.disk, memory)

	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", work+"/shop", "./testdata/shop")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	h.Run(t, build).Expect(t, 0)
	layer := box.Layer{"/shop": {Mode: 0o755, Content: h.Must(os.ReadFile(work + "/shop"))}}
	box.WriteArchive(t, s.host.Data+"/images/shop.tar",
		imagetest.Image{Names: []string{"localhost/shop:1"}, Config: oci.ImageConfig{Entrypoint: []string{"/shop"}}, Layers: [][]byte{layer.Tar()}})
	h.BuildWasm(t, "test/node/testdata/guest", work+"/module.wasm")
	h.Adapt(t, work+"/module.wasm", s.bundle+"/sensor.wasm")
	s.copyManifest()
	s.push("web")

	listener := h.Must(net.Listen("tcp", box.Gateway+":8000"))
	t.Cleanup(func() { _ = listener.Close() })
	go func() { _ = http.Serve(listener, http.FileServer(http.Dir(filepath.Dir(s.published)))) }()
	box.Sh(t, "sync -f "+s.disk)
	s.start()
	h.Eventually(t, "the first start", func() error { _, err := os.Stat(s.host.Data + "/kubeconfig"); return err })
	s.client = startClient(t, s.host)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(box.Try(t, s.host.On("lite status; kubectl get pods,pvc,helmcharts -A -o wide; kubectl get events -A | tail -n 30")))
		}
	})
	return s
}

func (s *site) mount() { box.Sh(s, "mount -o loop "+s.card+" "+s.disk) }

func (s *site) copyManifest() {
	box.Sh(s, "mkdir -p "+s.host.Data+"/manifests; cp testdata/db.yaml "+s.host.Data+"/manifests; sync -f "+s.disk)
}

func keyFile(name string) string { return filepath.Join(h.Root(), "pkg/bundle/testdata", name) }

// push publishes a release of the web application, which crashes unless its program is web.
func (s *site) push(program string) {
	s.release++
	h.WriteFile(s, s.bundle+"/web.values.yaml", fmt.Sprintf("{release: %d, program: %s}\n", s.release, program))
	box.Sh(s, fmt.Sprintf("COSIGN_PASSWORD=pw %s manifests push --key %s %s %s", s.binaries[0], keyFile("cosign.key"), s.bundle, s.published))
}

// start runs lite as its unit does, which starts it again whenever it ends by itself.
func (s *site) start() {
	s.host.Launch(s, "sh", "-c", `until "$@"; do echo "lite has ended with $?"; sleep 5; done`, "service", s.binaries[0],
		"server", "--node=local", "--bind-address=0.0.0.0", "--backup-interval=3m", "--backup-retention=2",
		"--manifests-source=http://"+box.Gateway+":8000/site.tar.gz", "--manifests-public-key="+keyFile("cosign.pub"),
		"--manifests-poll-interval=3s", "--manifests-health-timeout=60s")
}

func (s *site) stop() {
	s.on(`kill $(pgrep -f '^[^ ]*/lite server')`)
	box.Await(s, s.host.On("! pgrep -f '^[^ ]*/lite server'"))
}

func (s *site) on(script string) string {
	s.Helper()
	return box.Sh(s, s.host.On(script))
}

// until waits with nobody helping the site.
func (s *site) until(what string, check func() error) {
	s.Helper()
	var last error
	if wait.PollUntilContextTimeout(s.Context(), time.Second, recovery, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil || s.Failed(), nil
	}) != nil {
		s.Fatalf("gave up waiting for %s: %v", what, last)
	}
}

func (s *site) untilSource(state status.SourceState) {
	s.Helper()
	s.until("the source to be "+string(state), func() error {
		r, err := s.client.status()
		if err == nil && (len(r.Sources) == 0 || r.Sources[0].State != state) {
			err = fmt.Errorf("%+v", r.Sources)
		}
		return err
	})
}

// settle waits until the site is well, and checks that it has lost no write and enforces its policy.
func (s *site) settle() {
	s.Helper()
	before := s.client.count()
	s.until("the site to recover", func() error {
		r, err := s.client.status()
		switch {
		case err != nil:
			return err
		case r.State != status.Ready || r.Pods == nil || r.Pods.Ready != 3 || r.Pods.Pending > 0 || r.Sources[0].State != status.SourceApplied:
			return fmt.Errorf("it is %s, with pods %+v and sources %+v: %v", r.State, r.Pods, r.Sources, r.Problems)
		case s.client.count().Database < before.Database+5:
			return s.client.lastFailure()
		case s.client.count().API == before.API:
			return errors.New("the API takes no write")
		}
		return errors.Join(s.client.checkWrites(), s.client.checkPolicy(), s.client.componentWorks())
	})
}
