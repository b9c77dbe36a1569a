package node

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

func TestKubectlReachesPods(t *testing.T) {
	if !alone(t) {
		return
	}
	s := box.Start(t)
	s.Apply(t, pod("a", "echo hello from a; "+serve, "", "")+
		pod("greedy", "head -c 200000000 /dev/zero | tail -n 1", "restartPolicy: Never", "resources: {limits: {memory: 16Mi}}")+
		pod("shared", "(sleep 0.1 &); sleep 1; ps -o pid,stat,comm; echo done; sleep 1000", "shareProcessNamespace: true", ""))
	awaitPods(t, "a")
	expect(t, box.Await(t, "kubectl logs a | grep ."), "hello from a")
	expect(t, box.Sh(t, "echo typed | kubectl exec -i a -- cat"), "typed")
	box.Try(t, "kubectl exec a -- sh -c 'exit 7'").Expect(t, 7)
	expect(t, box.Sh(t, "cd /run; echo copied >there; kubectl cp there a:/tmp/file; kubectl cp a:/tmp/file back >&2; cat back"), "copied")
	h.Launch(t, box.Data, h.Command(t, "kubectl", "--data-dir", string(box.Data), "port-forward", "a", "9000:80"))
	expect(t, box.Await(t, get+"127.0.0.1:9000"), "a")
	box.Await(t, "kubectl top node | grep '^box .*Mi'")
	box.Await(t, "kubectl top pod -l app=a --no-headers | tr '\\n' ' ' | grep -x 'a  *[0-9]*m  *[0-9]*Mi *'")
	box.Sh(t, "kubectl get --raw /apis/metrics.k8s.io/v1beta1/nodes/box; kubectl explain podmetrics.window; "+
		"kubectl get --raw /openapi/v2 >/dev/null", `"memory"`)
	box.Await(t, "kubectl get pod greedy -o jsonpath={..terminated.reason} | grep OOMKilled")
	if processes := box.Await(t, "kubectl logs shared | grep -B9 done"); !strings.Contains(processes, "1 S    pause") ||
		strings.Contains(processes, " Z ") {
		t.Errorf("want the sandbox as process 1, and no zombie:\n%s", processes)
	}

	t.Log("the kubelet's API is closed to strangers, and to accounts without a role")
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	for token, want := range map[string]int{"": http.StatusUnauthorized, box.Sh(t, "kubectl create token default"): http.StatusForbidden} {
		request := h.Must(http.NewRequest(http.MethodGet, "https://10.42.0.1:10250/pods", nil))
		request.Header.Set("Authorization", "Bearer "+token)
		if response := h.Must(client.Do(request)); response.Body.Close() != nil || response.StatusCode != want {
			t.Errorf("got %s, want %d", response.Status, want)
		}
	}

	t.Log("new certificates need no restart")
	box.Sh(t, "lite certificate rotate")
	box.Await(t, "kubectl exec a -- true")
}

func TestIdleNodeWritesNothingAndStaysReady(t *testing.T) {
	if !alone(t) {
		return
	}
	// The heartbeat comes every second, and would be missed after eight.
	settings := h.WriteFile(t, "/run/kubelet.yaml", "nodeLeaseDurationSeconds: 4\nmaxPods: 7\npodsPerCore: 50\n")
	audit := h.WriteFile(t, "/run/audit.yaml",
		"apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata, resources: [{resources: [nodes/status]}]}]")
	box.Start(t, "--kubelet-arg=config="+settings, "--kubelet-arg=max-pods=9",
		"--kube-apiserver-arg=audit-policy-file="+audit, "--kube-apiserver-arg=audit-log-path=/run/audit.log",
		"--kube-controller-manager-arg=node-monitor-grace-period=8s", "--kube-controller-manager-arg=node-monitor-period=1s")
	expect(t, box.Sh(t, "kubectl get node box -o jsonpath={.status.capacity.pods}"), "9")
	box.Sh(t, "cat /run/audit.log", `"username":"system:node:box"`)
	const revision, lease = "kubectl get --raw /api/v1/nodes | grep -o '\"resourceVersion\":\"[0-9]*' | head -1", "kubectl -n kube-node-lease get lease box -o jsonpath={.spec.renewTime}"
	// The kubelet looks at its status every ten seconds, so the start's last change may take that long.
	h.ExpectStill(t, "the revision", 11*time.Second, 21*time.Second, func() string { return box.Sh(t, revision) })
	box.Sh(t, "lite status")
	expect(t, box.Sh(t, "kubectl get events --field-selector=reason=NodeNotReady -o name"), "")

	t.Log("with a second node, the heartbeat is stored")
	before := box.Sh(t, lease)
	box.Sh(t, "echo '{apiVersion: v1, kind: Node, metadata: {name: second}}' | kubectl create --validate=false -f -")
	box.Await(t, "test $("+lease+") != "+before)
}

func TestVolumes(t *testing.T) {
	if !alone(t) {
		return
	}
	s := box.Start(t)
	claim := func(name, spec string) string {
		return fmt.Sprintf("---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s}, spec: {accessModes: "+
			"[ReadWriteOnce], resources: {requests: {storage: 1Mi}}, %s}}\n", name, spec)
	}
	s.Apply(t, "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: kept}, provisioner: lite.internal/local-path, "+
		"reclaimPolicy: Retain}\n"+
		claim("scratch", "")+claim("kept", "storageClassName: kept")+claim("block", "storageClassName: kept, volumeMode: Block")+
		pod("writer", "echo one >/a/file; echo two >/b/file; ln -s /var/lib/lite/images /a/link",
			"restartPolicy: Never, securityContext: {runAsUser: 1234}, volumes: [{name: a, persistentVolumeClaim: {claimName: "+
				"scratch}}, {name: b, persistentVolumeClaim: {claimName: kept}}]",
			"volumeMounts: [{name: a, mountPath: /a}, {name: b, mountPath: /b}]"))
	box.Await(t, "kubectl wait --timeout=5s --for=jsonpath={.status.phase}=Succeeded pod/writer")
	expect(t, box.Sh(t, "cd /var/lib/lite/storage; cat *_default_scratch/file *_default_kept/file"), "one\ntwo")
	box.Await(t, "kubectl describe pvc block | grep 'cannot have volumeMode Block'")

	t.Log("a volume that only claims to be lite's loses nothing")
	s.Apply(t, `{apiVersion: v1, kind: PersistentVolume, metadata: {name: forged, annotations: {pv.kubernetes.io/provisioned-by: lite.internal/local-path}}, spec: {
  accessModes: [ReadWriteOnce], capacity: {storage: 1Mi}, persistentVolumeReclaimPolicy: Delete, claimRef: {namespace: default, name: gone, uid: "1"},
  local: {path: /var/lib/lite/images}, nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: lite.internal/local, operator: In, values: ["`+box.Sh(t, "tail -1 /var/lib/lite/pki/node")+`"]}]}]}}}}`)
	box.Await(t, "kubectl describe pv forged | grep 'is not a directory that lite made'")

	box.Sh(t, "kubectl delete pod/writer pvc/scratch pvc/kept")
	box.Await(t, "test $(kubectl get pv -o name | wc -l) = 2")
	expect(t, box.Sh(t, "cd /var/lib/lite; cat storage/*/file; ls images"), "two\nbusybox.tar")
}
