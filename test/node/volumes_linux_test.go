package node

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

func claimIn(namespace, name, size, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, namespace: %s}, "+
		"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: %s}}, %s}}\n", name, namespace, size, spec)
}

// keeper is a workload in the namespace shop that runs a script with a volume at /data. spec continues its mapping.
func keeper(kind, name, script, spec, podSpec string) string {
	return fmt.Sprintf(`---
{apiVersion: apps/v1, kind: %s, metadata: {name: %s, namespace: shop}, spec: {selector: {matchLabels: {app: %[2]s}}, %[5]s
  template: {metadata: {labels: {app: %[2]s}}, spec: {terminationGracePeriodSeconds: 0, %[6]s
    containers: [{name: main, image: %[3]q, command: [sh, -c, %[4]s], volumeMounts: [{name: data, mountPath: /data}]}]}}}}
`, kind, name, image, strconv.Quote(script), spec, podSpec)
}

func withClaim(name, script, size, class string) string {
	return claimIn("shop", name, size, class) +
		keeper("Deployment", name, script, "", "volumes: [{name: data, persistentVolumeClaim: {claimName: "+name+"}}],")
}

const (
	shop = "---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop}}\n"
	idle = "exec sleep 10000"
)

func inShop(workload, script string) string {
	return "kubectl -n shop exec " + workload + " -- sh -c " + strconv.Quote(script)
}

func TestADatabaseOutlivesMistakes(t *testing.T) {
	if !alone(t) {
		return
	}
	box.Sh(t, "mkdir /run/disk; mount -t tmpfs -o size=256m tmpfs /run/disk")
	const flag = "--default-local-storage-path=/run/disk/volumes"
	s := box.Start(t, flag)
	set := keeper("StatefulSet", "set", idle, `persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete},
		volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}],`, "")
	site := filepath.Join(box.Data.Manifests(), "shop.yaml")
	h.WriteFile(t, site, shop+withClaim("db", idle, "1Mi", "")+withClaim("kept", idle, "1Mi", "storageClassName: kept")+set+
		"---\n{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: kept}, provisioner: lite.internal/local-path, "+
		"reclaimPolicy: Retain}\n")
	workloads := []string{"deploy/db", "deploy/kept", "sts/set"}
	write := func(text string) {
		for _, w := range workloads {
			box.Await(t, inShop(w, "echo "+text+" >/data/file"))
		}
	}
	check := func(want string) {
		t.Helper()
		for _, w := range workloads {
			expect(t, box.Await(t, inShop(w, "ls /data; cat /data/file || true")), "file\n"+want)
		}
		// The StatefulSet's pod keeps its name, so that may have been the old one.
		expect(t, box.Await(t, "cat /run/disk/volumes/*_shop_data-set-0/file"), want)
	}
	write("first")
	box.Sh(t, "lite backup create --output /run/older.tar.gz")

	t.Log("the namespace is deleted")
	box.Sh(t, "kubectl delete namespace shop")
	check("first")
	h.Eventually(t, "a word on the data", s.LogHas("the data of the claim shop/db is in the trash"))

	t.Log("a StatefulSet that deletes its claims is deleted")
	uid := "kubectl -n shop get pvc data-set-0 -o jsonpath={.metadata.uid}"
	before := box.Sh(t, uid)
	box.Sh(t, "kubectl -n shop delete sts set --cascade=foreground")
	box.Await(t, fmt.Sprintf(`now=$(%s); test "$now" != %s`, uid, before))
	check("first")

	t.Log("an older backup is restored")
	write("second")
	s.Stop(t)
	box.Sh(t, "lite restore "+flag+" /run/older.tar.gz")
	s = box.Start(t, flag)
	check("second")
	box.Await(t, "lite status")

	t.Log("another volume fills the disk")
	const fill = "while test -e /data/go; do dd if=/dev/zero bs=1M count=8 >>/data/junk; sleep 0.2; done; sleep 0.2"
	s.Apply(t, withClaim("hog", "while :; do "+fill+"; done", "1Mi", "")+withClaim("big", idle, "1Mi", ""))
	box.Await(t, inShop("deploy/big", "dd if=/dev/zero of=/data/junk bs=1M count=8"))
	const others = "kubectl -n shop get pods -l 'app!=hog' -o jsonpath={..containerID}"
	running := box.Sh(t, others)
	box.Await(t, inShop("deploy/hog", "touch /data/go"))
	box.Await(t, "lite status | grep 'lite has stopped the pod shop/hog-.*shop/hog holds .* asked for 1.0 MiB'")
	box.Await(t, "kubectl -n shop get pods -l app=hog -o jsonpath={..waiting.message} | grep 'lite has stopped'")
	write("third")
	expect(t, box.Sh(t, others), running)
	box.Sh(t, "rm /run/disk/volumes/*_shop_hog/*")
	box.Await(t, inShop("deploy/hog", "true"))
	check("third")
	box.Await(t, "lite status")
}

func TestTheTrash(t *testing.T) {
	if !alone(t) {
		return
	}
	box.Sh(t, "mkdir /var/lib/lite/storage; mount -t tmpfs -o size=256m tmpfs /var/lib/lite/storage")
	s := box.Start(t)
	box.Sh(t, "lite volumes list", "no volumes")
	anew := func() {
		box.Sh(t, "kubectl -n shop delete --ignore-not-found --cascade=foreground deploy/db pvc/db")
		s.Apply(t, shop+withClaim("db", idle, "1Mi", ""))
	}
	read := inShop("deploy/db", "cat /data/file || echo none")
	idOf := func(text string) string {
		return box.Sh(t, "cd /var/lib/lite/storage/.trash; grep -l "+text+" */file | cut -d_ -f1")
	}

	t.Log("a claim that a person makes anew is empty")
	for _, text := range []string{"one", "two", "three"} {
		anew()
		expect(t, box.Await(t, read), "none")
		box.Sh(t, inShop("deploy/db", "echo "+text+" >/data/file"))
	}
	box.Sh(t, "lite volumes list", "in-use", "trash", "6d23h")
	box.Try(t, "lite volumes restore shop/db").Expect(t, 1, "2 directories belong to shop/db")
	box.Try(t, "lite volumes discard shop/typo").Expect(t, 1, "no data of shop/typo")
	box.Sh(t, "lite volumes restore "+idOf("one"), "what it had is in the trash", "is being replaced")
	box.Await(t, read+" | grep -x one")

	t.Log("of several orphans, none is taken until a person chooses")
	box.Sh(t, `kubectl -n shop delete --cascade=foreground deploy/db pvc/db
		cd /var/lib/lite/storage; mkdir pvc-a_shop_db pvc-b_shop_db; echo a >pvc-a_shop_db/file; echo bee >pvc-b_shop_db/file`)
	anew()
	box.Await(t, "lite status | grep 'the claim shop/db waits, as 2 directories'")
	box.Sh(t, "lite volumes restore pvc-a")
	expect(t, box.Await(t, read), "a")
	box.Sh(t, "lite volumes discard "+idOf("bee"), "erased")

	t.Log("nor is the empty start of a claim that was made anew, when a restore brings back its predecessor")
	box.Sh(t, "lite backup create --output /run/before.tar.gz")
	anew()
	box.Await(t, inShop("deploy/db", "echo fresh >/data/file"))
	s.Stop(t)
	box.Sh(t, "lite restore /run/before.tar.gz")
	s = box.Start(t)
	box.Await(t, "lite status | grep 'the claim shop/db waits, as 2 directories'")
	box.Sh(t, "lite volumes restore "+idOf("-x a")+"; lite volumes discard $(cd /var/lib/lite/storage; grep -l fresh */file | cut -d_ -f1)")
	expect(t, box.Await(t, read), "a")

	t.Log("the oldest goes first when the disk runs short, and no more than it takes")
	s.Stop(t)
	box.Sh(t, `sed -i 's/"ageNanoseconds":[0-9]*/"ageNanoseconds":3600000000000/' /var/lib/lite/storage/.trash/*.json`)
	box.Sh(t, "cd /var/lib/lite/storage; for id in "+idOf("two")+" "+idOf("three")+"; do cd .trash/${id}_shop_db; "+
		"fallocate -l 80M junk; cd ../..; done; fallocate -l 60M other")
	s = box.Start(t)
	h.Eventually(t, "the trash to shrink", s.LogHas("from the trash early"))
	box.Await(t, "cd /var/lib/lite/storage/.trash; test \"$(cat */file | sort | xargs)\" = 'one three'")

	box.Await(t, "lite status | grep 'shop/db was erased from the trash early'")

	t.Log("the rest goes when its time is over")
	s.Stop(t)
	box.Start(t, "--volume-trash-retention=1s")
	box.Await(t, "test -z \"$(ls -A /var/lib/lite/storage/.trash)\"")
	expect(t, box.Await(t, read), "a")
}

func TestDataSurvivesChangesToItsClaimAndItsDisk(t *testing.T) {
	if !alone(t) {
		return
	}
	box.Sh(t, "mkdir /run/old; mount -t tmpfs -o size=256m tmpfs /run/old")
	s := box.Start(t, "--default-local-storage-path=/run/old/v")
	set := keeper("StatefulSet", "set", idle,
		"volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}],",
		"")
	declare := func(size string) {
		h.WriteFile(t, filepath.Join(box.Data.Manifests(), "shop.yaml"),
			shop+withClaim("db", idle, size, "")+withClaim("kept", idle, size, "")+set)
	}
	declare("1Mi")
	for _, w := range []string{"deploy/db", "deploy/kept", "sts/set"} {
		box.Await(t, inShop(w, "echo mine >/data/file"))
	}
	box.Sh(t, `kubectl patch pv $(kubectl -n shop get pvc kept -o jsonpath={.spec.volumeName}) -p '{"spec": {"persistentVolumeReclaimPolicy": "Retain"}}'`)
	read := func(workload string) string { return box.Await(t, inShop(workload, "cat /data/file || echo none")) }

	t.Log("a claim grows")
	declare("10Gi")
	box.Await(t, "kubectl -n shop get pvc db -o jsonpath={.status.capacity.storage} | grep -x 10Gi")

	t.Log("the namespace is deleted after the storage directory has changed, while the old one's disk is nearly full")
	s.Stop(t)
	box.Start(t)
	box.Sh(t, "fallocate -l 230M /run/old/other")
	box.Await(t, "lite status | grep 'Problem: *the disk of the volumes in /run/old/v has only'")
	box.Sh(t, "kubectl delete namespace shop")
	expect(t, read("deploy/db")+read("deploy/kept")+read("sts/set"), "minemine"+"mine")
	box.Sh(t, "rm /run/old/other")

	t.Log("a volume that fills the disk within its size is stopped too")
	box.Try(t, inShop("deploy/db", "while dd if=/dev/zero bs=1M count=8 >>/data/junk; do sleep 0.2; done"))
	box.Await(t, "lite status | grep 'lite has stopped the pod shop/db-.*keeps growing'")
	box.Sh(t, "rm /run/old/v/*_shop_db/junk")

	t.Log("a person resets a replica of a StatefulSet that lite has once put back")
	box.Sh(t, "kubectl -n shop delete sts set --cascade=foreground; sleep 17") // beyond which the two are separate mistakes
	box.Sh(t, "kubectl -n shop delete pvc data-set-0 --wait=false; kubectl -n shop delete pod set-0")
	box.Await(t, inShop("sts/set", "cat /data/file || echo none")+" | grep -x none")
}

func TestVolumesOnAgents(t *testing.T) {
	hosts := site(t, "server", "agent", "spare")
	if hosts == nil {
		return
	}
	server, agent, spare := hosts[0], hosts[1], hosts[2]
	server.Start(t, "server", "--node=local", outward, "--kube-controller-manager-arg=node-monitor-grace-period=25s")
	join := func(host *box.Host) {
		host.Start(t, "agent", urlOf(server), "--node-name=field", "--token="+box.Sh(t, server.On("lite token create")))
	}
	join(agent)
	box.Sh(t, server.On("kubectl cordon server"))
	h.WriteFile(t, filepath.Join(server.Data, "manifests", "shop.yaml"), shop+withClaim("db", idle, "1Mi", ""))
	box.Await(t, server.On(inShop("deploy/db", "echo mine >/data/file")))
	read := server.On(inShop("deploy/db", "cat /data/file || echo none"))

	t.Log("a claim that is put back goes to the node that has its data, though the scheduler would take the other")
	box.Sh(t, server.On("kubectl uncordon server; kubectl taint node field busy:PreferNoSchedule; kubectl delete namespace shop"))
	expect(t, box.Await(t, read), "mine")
	box.Sh(t, agent.On("lite volumes list"), "shop/db", "in-use")
	box.Try(t, agent.On("lite volumes replace shop/db")).Expect(t, 1, "agent")
	box.Try(t, server.On("lite volumes replace shop/db")).Expect(t, 1, "not on a machine that has left")

	t.Log("with no data left, it follows its pod")
	box.Sh(t, server.On(inShop("deploy/db", "mv /data/file /tmp")+"; kubectl cordon field; kubectl delete namespace shop"))
	box.Await(t, server.On(inShop("deploy/db", "true")+"; kubectl -n shop get pods -o wide | grep -w server"))
	box.Sh(t, server.On("kubectl uncordon field; kubectl cordon server; kubectl delete namespace shop"))
	box.Await(t, server.On(inShop("deploy/db", "echo mine >/data/file")))

	t.Log("the agent dies, and another machine takes its name")
	agent.Plug(t, false)
	agent.Kill(t)
	box.Await(t, server.On("lite status | grep 'the node field does not answer'"))
	box.Sh(t, server.On("kubectl cordon server; kubectl delete node field"))
	copied := filepath.Join(spare.Data, "storage")
	box.Sh(t, "cp -a "+filepath.Join(agent.Data, "storage")+" "+copied)
	join(spare)
	line := box.Await(t, server.On("lite status | grep 'has left the cluster'"))
	_, command, _ := strings.Cut(line, "`")
	command, _, _ = strings.Cut(command, "`")
	box.Sh(t, server.On(command))
	expect(t, box.Await(t, read), "mine")
	box.Await(t, server.On("lite status"))
}

func TestARestoreStartsNoSecondWriterOnAnAgent(t *testing.T) {
	hosts := site(t, "server", "agent")
	if hosts == nil {
		return
	}
	server, agent := hosts[0], hosts[1]
	server.Start(t, "server", outward)
	agent.Start(t, "agent", urlOf(server), "--token="+box.Sh(t, server.On("lite token create")))
	const writer = `trap 'sleep 4; echo end >>/data/log; exit' TERM; echo start >>/data/log; while :; do sleep 0.1; done`
	applyOn(t, server, shop+
		strings.Replace(withClaim("db", writer, "1Mi", ""), "terminationGracePeriodSeconds: 0", "terminationGracePeriodSeconds: 30", 1))
	log := func(lines int) string {
		return box.Await(t, fmt.Sprintf("cd %s/storage/pvc-*; test $(wc -l <log) -ge %d; xargs <log", agent.Data, lines))
	}
	log(1)
	backup := filepath.Join(t.TempDir(), "backup.tar.gz")
	box.Sh(t, server.On("lite backup create --output "+backup+"; kubectl -n shop scale deploy/db --replicas=0; "+
		"kubectl -n shop wait --for=delete pods --all"))
	box.Sh(t, server.On("kubectl -n shop scale deploy/db --replicas=1"))
	log(3)
	server.Kill(t)
	box.Sh(t, server.On("lite restore "+backup))
	server.Start(t, "server", outward)
	expect(t, log(5), "start end start end start")
}
