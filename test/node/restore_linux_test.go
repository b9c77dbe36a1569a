package node

import (
	"testing"

	"github.com/lite/lite/test/node/box"
)

func TestGoingBackInTimeStopsThePodsFirst(t *testing.T) {
	if !alone(t) {
		return
	}
	// writer notes its start, and its end a second after SIGTERM.
	writer := func(name string) string {
		return `---
{apiVersion: v1, kind: Pod, metadata: {name: ` + name + `}, spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}],
  containers: [{name: main, image: "` + image + `", volumeMounts: [{name: data, mountPath: /data}], command: [sh, -c,
    "trap 'sleep 1; echo end ` + name + ` >>/data/log; exit' TERM; echo start ` + name + ` >>/data/log; sleep 1000 & wait"]}]}}`
	}
	awaitLog := func(want string) {
		t.Helper()
		box.Await(t, `log=$(cat /var/lib/lite/storage/pvc-*/log | tr '\n' ,); echo "$log"; test "$log" = "`+want+`"`)
	}
	s := box.Start(t)
	s.Apply(t, `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
  spec: {accessModes: [ReadWriteOncePod], resources: {requests: {storage: 1Mi}}}}`+"\n"+writer("old"))
	awaitLog("start old,")
	archive := box.Sh(t, "lite backup create")
	replace := func() {
		box.Sh(t, "kubectl delete pod old")
		s.Apply(t, writer("new"))
	}
	replace()
	log := "start old,end old,start new,"
	awaitLog(log)
	s.Stop(t)

	box.Sh(t, "lite restore --dry-run "+archive+" >/run/said; ! grep -q Images /run/said; cat /run/said", "pods would be stopped")
	awaitLog(log)
	box.Sh(t, "lite restore "+archive)
	s = box.Start(t)
	log += "end new,start old,"
	awaitLog(log)

	t.Log("so does an automatic restore")
	replace()
	log += "end old,start new,"
	awaitLog(log)
	s.Stop(t)
	box.Sh(t, "rm /var/lib/lite/db/state.db")
	box.Start(t, "--auto-restore")
	awaitLog(log + "end new,start old,")
}
