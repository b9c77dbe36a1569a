package node

import (
	"strings"
	"testing"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

// diarist notes in its volume each start and SIGTERM, and its hooks.
func diarist(name, annotations, script string) string {
	return `---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: ` + name + `}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}
` + strings.NewReplacer("terminationGracePeriodSeconds: 0", "terminationGracePeriodSeconds: 600", "labels:", "annotations: {"+annotations+"}, labels:").Replace(
		pod(name, "echo start >>/data/diary; "+script+"; while :; do sleep 1 & wait; done", "volumes: [{name: d, persistentVolumeClaim: {claimName: "+name+"}}]",
			"volumeMounts: [{name: d, mountPath: /data}], lifecycle: {preStop: {exec: {command: [sh, -c, 'echo preStop >>/data/diary']}}}"))
}

func TestPodsAreQuiescedForBackupsAndShutdowns(t *testing.T) {
	if !alone(t) {
		return
	}
	const polite = "trap 'echo term >>/data/diary; exit 0' TERM"
	diary := func(root, name string) string { return "echo $(cat " + root + "/pvc-*_default_" + name + "/diary)" }
	s := box.Start(t, "--shutdown-grace-period=8s")
	s.Apply(t, diarist("stopped", "lite.internal/backup: stop", polite)+diarist("deaf", "", "trap '' TERM")+
		diarist("hooked", `lite.internal/pre-backup: 'echo pre >>/data/diary', lite.internal/post-backup: '["sh", "-c", "echo post >>/data/diary; exit 7"]'`, polite)+`---
{apiVersion: batch/v1, kind: Job, metadata: {name: job}, spec: {template: {metadata: {labels: {app: job}}, spec: {restartPolicy: Never,
  terminationGracePeriodSeconds: 1, containers: [{name: main, image: "`+image+`", command: [sleep, "9999"]}]}}}}`)
	awaitPods(t, "stopped", "hooked", "deaf")
	awaitPods(t, "-l app=job")
	box.Await(t, "test $(cat /var/lib/lite/storage/*/diary | wc -l) = 3")

	t.Log("a backup has each volume as its pod asked, and says that a hook failed")
	box.Sh(t, "kubectl annotate pvc deaf lite.internal/backup=skip; lite backup create --volumes -o /run/site.tar.gz; cd /run; tar -xzf site.tar.gz volumes",
		"post-backup exited with 7")
	expect(t, box.Sh(t, diary("/run/volumes", "stopped")+"; "+diary("/run/volumes", "hooked")+"; ls /run/volumes | wc -l"), "start preStop term\nstart pre\n2")
	box.Await(t, diary(box.Data.Storage(), "stopped")+" | grep -x 'start preStop term start'")

	t.Log("all pods stop in order within the cap, and stay so")
	box.Sh(t, "lite pods stop; ! pgrep -x sleep", "Stopped 4 pods")
	expect(t, box.Sh(t, diary(box.Data.Storage(), "hooked")), "start pre post preStop term")
	box.Try(t, "lite status").Expect(t, 3, "lite pods start")

	t.Log("a backup says which volume it has not found")
	box.Sh(t, "cd /var/lib/lite/storage; v=$(echo *_hooked); mv $v /var/lib/away; lite backup create --volumes; mv /var/lib/away $v",
		"default/hooked is missing", "partial.tar.gz")

	t.Log("they run again afterwards, and none has failed")
	box.Sh(t, "lite pods start")
	box.Await(t, diary(box.Data.Storage(), "deaf")+" | grep -x 'start preStop start'")
	box.Await(t, "kubectl get pods --no-headers; test \"$(kubectl get pods --no-headers | grep -c '1/1 *Running')/$(kubectl get pods --no-headers | wc -l)\" = 4/4")

	t.Log("a restore into another directory brings the volumes, and tells their PersistentVolumes")
	box.Sh(t, "lite restore --data-dir /run/trial /run/site.tar.gz; "+diary("/run/trial/storage", "hooked"), "start pre\n")
	h.StartIn(t, "/run/trial", "--node=none").KubectlShows(t, "/run/trial/storage/pvc-", "get", "pv", "-o", "yaml")
}
