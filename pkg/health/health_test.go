package health

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func siteSince(t time.Time) Cluster {
	return Cluster{StatefulSets: []*appsv1.StatefulSet{{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db", CreationTimestamp: metav1.NewTime(t)},
		Spec:       appsv1.StatefulSetSpec{Replicas: new(int32(1))},
	}}}
}

func TestGrace(t *testing.T) {
	now := time.Now()
	for name, test := range map[string]struct {
		since      time.Time
		first, end int
	}{
		"it has just begun":       {now, 0, 1},
		"it began long ago":       {now.Add(-time.Hour), 1, 1},
		"the clock has gone back": {now.Add(10 * time.Hour), 0, 1},
	} {
		var c Checker
		first, _ := c.Check(siteSince(test.since), now)
		end, _ := c.Check(siteSince(test.since), now.Add(Grace))
		if len(first) != test.first || len(end) != test.end {
			t.Errorf("%s: at first %v, and after the grace %v", name, first, end)
		}
	}
}

func TestWhatIsACrashLoop(t *testing.T) {
	now := time.Now()
	ago := func(d time.Duration) metav1.Time { return metav1.NewTime(now.Add(-d)) }
	for name, test := range map[string]struct {
		reason               string
		ran, paused, running time.Duration
		want                 bool
	}{
		"between two crashes":   {"Error", 20 * time.Second, 40 * time.Second, 10 * time.Second, true},
		"it has recovered":      {"Error", 20 * time.Second, 40 * time.Second, time.Minute, false},
		"one crash after boots": {"Error", 20 * time.Second, 11 * time.Second, time.Second, false},
		"one crash after a day": {"Error", 24 * time.Hour, time.Second, time.Second, false},
		"after power cuts":      {"Unknown", 20 * time.Second, time.Hour, time.Second, false},
	} {
		c := corev1.ContainerStatus{
			RestartCount: 9, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: ago(test.running)}},
			LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
				ExitCode: 255, Reason: test.reason, StartedAt: ago(test.running + test.paused + test.ran),
				FinishedAt: ago(test.running + test.paused),
			}},
		}
		loops := func(liteStarted, sandboxMade metav1.Time) bool {
			pod := &corev1.Pod{Status: corev1.PodStatus{
				Conditions: []corev1.PodCondition{{Type: corev1.PodReadyToStartContainers, LastTransitionTime: sandboxMade}},
			}}
			return crashOf(pod, c, Runtime{Started: liteStarted.Time}, now) != nil
		}
		before, inThePause := ago(48*time.Hour), ago(test.running+test.paused/2)
		if got := loops(before, before); got != test.want {
			t.Errorf("%s: got %v", name, got)
		}
		if loops(inThePause, before) {
			t.Errorf("%s: a restart of lite passes for the kubelet's pause", name)
		}
		if loops(before, inThePause) {
			t.Errorf("%s: a stop of the whole pod passes for the kubelet's pause", name)
		}
	}
}

func TestTwoRolloutsAreNotOneOutage(t *testing.T) {
	var c Checker
	for _, now := range []time.Time{time.Now(), time.Now().Add(time.Minute)} {
		if findings, warnings := c.Check(siteSince(now.Add(-5*time.Second)), now); len(findings) > 0 || len(warnings) != 1 {
			t.Errorf("got %v and %q, want only a warning", findings, warnings)
		}
	}
}

func TestTheRuntimeOverrulesAStatusFromBeforeTheBoot(t *testing.T) {
	node := &corev1.Node{
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{UID: "u"}, Spec: corev1.PodSpec{NodeName: "here"},
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		},
	}
	if serves(pod, node, Runtime{Node: "here"}) || !serves(pod, node, Runtime{Node: "here", Running: map[string]bool{"u": true}}) ||
		!serves(pod, node, Runtime{Node: "there"}) {
		t.Error("only the runtime of its own node may overrule a pod's status")
	}
}

func TestAPendingPodIsNotBlamedOnTheSelector(t *testing.T) {
	for app, want := range map[string]string{"web": "none of its pods is ready", "other": "compare its selector"} {
		c := Cluster{
			Services: []*corev1.Service{{
				Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Selector: map[string]string{"app": "web"}},
			}},
			Pods: []*corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": app}}}},
		}
		if got := c.loadBalancers(); len(got) != 1 || !strings.Contains(got[0].Message, want) {
			t.Errorf("with a pod of %s: got %v, want %q", app, got, want)
		}
	}
}

func TestAWebAssemblyPodMayBeCompiling(t *testing.T) {
	for class, want := range map[string]bool{"wasm": true, "wasmtime": true, "crun": false} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{RuntimeClassName: &class}}
		if got := diagnose(pod, Runtime{}, time.Now()).text; strings.Contains(got, "compiled") != want {
			t.Errorf("%s: %s", class, got)
		}
	}
}
