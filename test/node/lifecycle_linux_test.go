package node

import (
	"regexp"
	"strings"
	"testing"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

func TestOneFileServesThroughRestartsAndReboots(t *testing.T) {
	t.Parallel()
	disk := t.TempDir()
	const nodeName = "kubectl get nodes -o name"

	t.Run("first boot", func(t *testing.T) {
		if !enter(t, disk) {
			return
		}
		box.Sh(t, plugIn)
		s := box.Start(t)
		box.Sh(t, "lite status", "ready", "box at "+device)
		drop(t)
		page := box.Await(t, outside+get+device+":8080")
		if !regexp.MustCompile(`^started as web-\S+$`).MatchString(page) {
			t.Fatalf("the page is %q", page)
		}
		s.Apply(t, pod("client", "sleep 1000", "", ""))
		awaitPods(t, "client")
		expect(t, box.Sh(t, "kubectl exec client -- wget -qO- web:8080"), page)
		box.Sh(t, "lite manifests diff", "Nothing")
		if warnings := regexp.MustCompile(`.* (WRN|ERR) .*`).FindAllString(s.Log(), -1); warnings != nil {
			t.Errorf("all went well, but the log has:\n%s", strings.Join(warnings, "\n"))
		}

		t.Log("the pods serve on while lite is down, and are not restarted")
		s.Stop(t)
		expect(t, box.Sh(t, outside+get+device+":8080"), page)
		// A minimal image lacks this file, and nft then lists the proxy's rules in other words than it wrote them.
		box.Sh(t, "rm -f /etc/protocols")
		s = box.Start(t)
		s.Apply(t, service("later", "clusterIP: 10.43.0.99, ports: [{port: 80}]"))
		box.Await(t, "nft list set ip kube-proxy cluster-ips | grep -F 10.43.0.99")
		expect(t, box.Sh(t, outside+get+device+":8080"), page)
		expect(t, box.Await(t, "kubectl exec client -- wget -qO- web:8080"), page)
		s.Kill()
		box.Start(t)
		expect(t, box.Await(t, "kubectl exec client -- wget -qO- web:8080"), page)

		t.Log("nor are they when containerd dies")
		box.Sh(t, "kill -9 $(pidof containerd)")
		expect(t, box.Await(t, "kubectl exec client -- wget -qO- web:8080"), page)
		box.Await(t, "lite status")
	})

	t.Run("after a power cut, with another name and no network", func(t *testing.T) {
		if !enter(t, disk) {
			return
		}
		// These are never synced, so a real power cut can leave them empty.
		box.Sh(t, "hostname renamed; truncate --no-create -s 0 $(ls /var/lib/cni/results/*)")
		box.Start(t)
		expect(t, box.Sh(t, nodeName), "node/box")
		page := box.Await(t, get+"10.42.0.1:8080")
		if starts := strings.Split(page, "\n"); len(starts) != 2 || starts[0] != starts[1] {
			t.Errorf("want two starts of one pod, got %q", page)
		}
		expect(t, box.Await(t, "kubectl exec client -- wget -qO- web:8080"), page)
		box.Await(t, "kubectl exec client -- nc -w 3 kubernetes.default 443 </dev/null")

		t.Log("a deleted Node comes back, and runs pods")
		box.Sh(t, "kubectl delete node box")
		box.Await(t, "kubectl wait --timeout=5s --for=condition=Ready node/box")
		box.Await(t, "kubectl run later --image="+image+" --restart=Never -- true")
		box.Await(t, "kubectl wait --timeout=5s --for=jsonpath={.status.phase}=Succeeded pod/later")
	})
}

func TestStartsDegradedAndRecovers(t *testing.T) {
	if !alone(t) {
		return
	}
	s := h.StartIn(t, box.Data, "--node=simulated")
	s.Stop(t)
	t.Log("containerd does not start, and a hotspot has the pods' range")
	box.Sh(t, `printf '#!/bin/sh\necho damaged; exit 1' >/run/bin/containerd; chmod +x /run/bin/containerd
		ip link add hotspot type veth peer name other; ip address add 10.42.0.254/24 dev hotspot; ip link set hotspot up; ip link set other up`)
	s = box.Start(t)
	box.Try(t, "lite status").Expect(t, 3, "last said: damaged", "10.42.0.0/24 on hotspot")
	box.Sh(t, "ip route get 10.42.0.9", "dev hotspot")
	box.Try(t, "cp /var/lib/lite/images/busybox.tar /run/copy.tar; lite images import /run/copy.tar").Expect(t,
		1, "not imported yet", "damaged")
	drop(t)
	box.Sh(t, "rm /run/bin/containerd; ip link delete hotspot")
	page := box.Await(t, get+"10.42.0.1:8080")
	expect(t, box.Sh(t, "lite status >&2; kubectl get nodes -o name"), "node/box")

	t.Log("a new range and a new name restart the pods, with their volumes")
	s.Stop(t)
	box.Start(t, "--cluster-cidr=10.99.0.0/16", "--node-name=other")
	box.Sh(t, "kubectl delete pods --all --force") // as upstream would after a minute
	box.Await(t, get+"10.99.0.1:8080 | grep -A1 -x '"+page+"' | wc -l | grep -x 2")

	t.Log("a volume's directory is lost, as after a restore")
	box.Sh(t, "cd /var/lib/lite/storage; mv pvc-* pvc-old_default_other")
	box.Try(t, "lite status").Expect(t, 3, "install -d -m 777", "pvc-old_default_other belongs to no volume")
}

func TestUninstallRemovesOnlyWhatLiteMade(t *testing.T) {
	if !alone(t) {
		return
	}
	const host = `ip -o link | cut -d: -f2; ip route; nft list tables; cut -d' ' -f2 /proc/mounts | sort
		ls /run /var/log/pods /var/log/containers; find /sys/fs/cgroup -type d -name 'kubepods*'; pidof containerd containerd-shim-runc-v2 httpd || true`
	box.Sh(t, plugIn+"; ip link add docker0 type bridge; nft add table ip mine; "+
		"mkdir -p /var/log/pods /var/log/containers /run/containerd /run/mount")
	before := box.Sh(t, host)
	s := box.Start(t)
	drop(t)
	page := box.Await(t, get+device+":8080")
	box.Try(t, "lite uninstall").Expect(t, 1, "stop it first")
	s.Stop(t)

	box.Try(t, "lite server --node=local --data-dir=/var/lib/other").Expect(t, 1, "from /var/lib/lite", "lite uninstall")
	expect(t, box.Sh(t, "lite uninstall 2>&1"), "removed the local node's pods, mounts, bridge and nftables tables")
	expect(t, box.Sh(t, host), before)

	t.Log("the data is kept")
	box.Start(t)
	expect(t, box.Await(t, get+device+":8080"), page+"\n"+page)
}

func TestHostIsCheckedFirst(t *testing.T) {
	if !alone(t) {
		return
	}
	box.Try(t, "PATH=/run/bin:/nowhere lite server --node=local --data-dir=/var/lib/a:b").
		Expect(t, 1, "nft, mount, umount on", "apt install nftables mount`", "another --data-dir")
	box.Try(t, "PATH=/run/bin:/nowhere lite server --node=local --disable=wasm").Expect(t, 1, "apt install containerd runc")
	box.Try(t, "unshare --mount sh -c 'umount -R /sys/fs/cgroup; mount -t tmpfs tmpfs /sys/fs/cgroup; lite server --node=local'").Expect(t,
		1, "cgroup_enable=memory")
	box.Try(t, "ip link add hotspot type bridge; ip address add 10.42.0.1/24 dev hotspot; ip link set hotspot up; "+
		"lite server --node=local").
		Expect(t, 1, "10.42.0.0/24 on hotspot", "--cluster-cidr")
	box.Sh(t, "ip link delete hotspot; test ! -e /run/lite; test ! -e /var/lib/a:b; test ! -e /var/lib/lite/pki")

	for flags, want := range map[string]string{
		"--kubelet-arg=max-pod=3":                           `did you mean "max-pods"`,
		"--kubelet-arg=hostname-override=x":                 "use --node-name",
		"--kubelet-arg=max-pods=-1":                         "maxPods",
		"--kube-proxy-arg=proxy-mode=ipvs":                  "--disable=proxy",
		"--disable=unknown":                                 "is not one of",
		"--cluster-cidr=fd00::/56":                          "only IPv4",
		"--container-runtime-endpoint=tcp://x":              "unix:///run/",
		"--data-dir=$(install -d -o 1 /run/x; echo /run/x)": "belongs to user 1",
	} {
		box.Try(t, "lite server --node=local "+flags).Expect(t, 2, want)
	}
	box.Try(t, "lite run --node=local -- true").Expect(t, 2, "would outlive")

	t.Log("where the kubelet would exit, lite stops and says why")
	box.Try(t, "echo 7 >/proc/sys/kernel/panic; lite server --node=local --kubelet-arg=protect-kernel-defaults").Expect(t,
		1, "invalid kernel flag")
	box.Try(t, "touch /run/empty; lite server --node=local --kubelet-arg=image-credential-provider-config=/run/empty "+
		"--kubelet-arg=image-credential-provider-bin-dir=/run").
		Expect(t, 1, "Failed to register CRI auth plugins")
}
