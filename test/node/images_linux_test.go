package node

import (
	"testing"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

const ctr = "ctr --address /run/lite/containerd.sock --namespace k8s.io "

func TestImages(t *testing.T) {
	if !alone(t) {
		return
	}
	runs := func(name, image string) {
		t.Helper()
		box.Sh(t, "kubectl run "+name+" --restart=Never --image-pull-policy=Never --image="+image+" -- true")
		box.Await(t, "kubectl wait --timeout=5s --for=jsonpath={.status.phase}=Succeeded pod/"+name)
	}
	distinct := func(name string) string {
		image := box.Busybox(t, name+":1")
		image.Config.Labels = map[string]string{"name": name}
		return box.WriteArchive(t, "/run/"+name+".tar", image)
	}
	box.Sh(t, "lite images import "+distinct("early"), "the next start")
	s := box.Start(t)
	runs("early", "early:1")

	box.Sh(t, "gzip <"+distinct("dropped")+" >/var/lib/lite/images/dropped.tgz; echo notes >/var/lib/lite/images/README.md")
	box.Await(t, "lite images list | grep 'dropped.tgz .* imported .*docker.io/library/dropped:1'")
	runs("dropped", "dropped:1")

	t.Log("an OCI archive with only a tag is named after its file")
	box.Sh(t, "cd /run; "+ctr+`images export --skip-manifest-json oci.tar docker.io/library/early:1; mkdir oci; tar -xf oci.tar -C oci
		sed -i 's/"io.containerd.image.name":"[^"]*",//' oci/index.json; tar -C oci -czf My_App.tar.gz .; lite images import My_App.tar.gz`,
		"imported localhost/my-app:1")
	runs("tagged", "localhost/my-app:1")

	t.Log("a broken archive is named, and holds nothing else up")
	box.Try(t, "head -c 9000 /run/early.tar >/run/cut.tar; lite images import /run/cut.tar").Expect(t, 1, "not a whole tar archive")
	box.Sh(t, "test ! -e /var/lib/lite/images/cut.tar; cp /run/cut.tar /var/lib/lite/images")
	box.Await(t, "lite status | grep 'Problem: .*cut.tar: not a whole'")
	box.Sh(t, "rm /var/lib/lite/images/cut.tar")
	box.Await(t, "lite status")

	t.Log("a restart imports only what containerd has lost")
	box.Sh(t, "kubectl delete pods --all; "+ctr+"images import "+distinct("pulled")+"; "+ctr+"images rm docker.io/library/dropped:1")
	s.Stop(t)
	s = box.Start(t)
	box.Sh(t, "grep imported "+h.WriteFile(t, "/run/log", s.Log())+" | grep -o 'file=[^ ]*' | tr '\\n' ' ' | grep -x 'file=dropped.tgz '")

	t.Log("on a disk that seems full, the kubelet removes what it may")
	s.Stop(t)
	box.Start(t, "--kubelet-arg=eviction-hard=imagefs.available<99.99%,nodefs.available<99.99%",
		"--kubelet-arg=minimum-image-ttl-duration=1s")
	box.Await(t, "! "+ctr+"images ls -q | grep pulled")
	box.Sh(t, ctr+"images ls -q", "library/early:1", "library/dropped:1", "library/busybox:1.37", "lite.internal/sandbox:1")
	box.Await(t, "lite status | grep 'has DiskPressure'")
}

func TestPullThroughAMirror(t *testing.T) {
	if !alone(t) {
		return
	}
	app := box.Busybox(t, "registry.example/app:1")
	app.Config.Cmd = []string{"echo", "the mirror"}
	box.Mirror(t, "127.0.0.1", app)
	box.Start(t)
	box.Sh(t, "kubectl run pulled --restart=Never --image=registry.example/app:1")
	expect(t, box.Await(t, "kubectl logs pulled | grep ."), "the mirror")
}
