package node

import (
	"testing"

	"github.com/lite/lite/test/node/box"
)

func TestStatusSaysWhetherTheSiteWorks(t *testing.T) {
	if !alone(t) {
		return
	}
	s := box.Start(t)
	s.Apply(t, pod("fine", idle, "volumes: [{name: data, persistentVolumeClaim: {claimName: held}}]", "")+
		claimIn("default", "held", "1Mi", "")+
		claimIn("default", "lost", "1Mi", "")+pod("user", "true", "restartPolicy: Never, volumes: [{name: data, persistentVolumeClaim: "+
		"{claimName: lost}}]", ""))
	awaitPods(t, "fine")
	box.Await(t, "kubectl wait --timeout=5s --for=jsonpath={.status.phase}=Succeeded pod/user; lite status | grep 'Pods: *1 ready'")
	box.Sh(t, `kubectl delete pvc held --wait=false; volume=$(kubectl get pvc lost -o jsonpath={.spec.volumeName})
		kubectl delete pv $volume --wait=false; kubectl patch pv $volume -p '{"metadata": {"finalizers": null}}'
		kubectl create deployment typo --image=example.invalid/app:1; kubectl create deployment huge --image=`+image+` -- sleep 1000
		kubectl set resources deployment huge --requests=memory=1Pi; kubectl delete replicasets -l app=huge`)
	s.Apply(t, pod("crash", "exit 7", "", "")+pod("greedy", "tail /dev/zero", "", "resources: {limits: {memory: 32Mi}}")+
		service("front", "type: LoadBalancer, selector: {app: none}, ports: [{port: 8080}]"))
	box.Await(t, "sleep 1; lite status | grep 'stuck in deletion'")
	for _, line := range []string{
		"the claim default/held is stuck in deletion.*kubectl -n default delete pod fine",
		"the claim default/lost has lost its volume.*lite volumes replace default/lost",
		"the Deployment default/typo has no available pod.*cannot get the image example.invalid/app:1",
		"the Deployment default/huge has no available pod.*Insufficient memory",
		"the pod default/crash keeps crashing.*exits with 7.*logs crash -c main --previous",
		"the pod default/greedy keeps being killed for lack of memory",
		"the load balancer default/front has no endpoint",
	} {
		box.Await(t, "lite status | grep '"+line+"'")
	}
	box.Try(t, "lite status").Expect(t, 3, "degraded: workloads")
	for _, cause := range []string{"ClaimStuck", "ClaimLost", "ImageMissing", "CrashLoop", "WorkloadUnavailable", "NoEndpoint"} {
		box.Await(t, `kubectl get --raw /metrics | grep '^lite_findings{cause="`+cause+`"} [1-9]'`)
	}

	t.Log("each remedy works")
	box.Sh(t, "kubectl delete pods,deployments --all; kubectl delete service front; lite volumes replace default/lost")
	box.Await(t, "lite status")
}
