package simulated

import (
	"math/rand/v2"
	"net/netip"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

func TestStatus(t *testing.T) {
	now, addrs := time.Now(), []netip.Addr{netip.MustParseAddr("10.42.0.2")}
	never := func(p *corev1.Pod) { p.Spec.RestartPolicy = corev1.RestartPolicyNever }
	job := func(p *corev1.Pod) {
		never(p)
		p.OwnerReferences = []metav1.OwnerReference{{Kind: "Job", Controller: new(true)}}
	}
	deleted := func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{Time: now} }
	annotated := func(key, value string) func(*corev1.Pod) {
		return func(p *corev1.Pod) { p.Annotations = map[string]string{key: value} }
	}
	type changes = []func(*corev1.Pod)
	for name, c := range map[string]struct {
		changes changes
		phase   corev1.PodPhase
		ready   bool
	}{
		"plain":       {nil, corev1.PodRunning, true},
		"bare, once":  {changes{never}, corev1.PodRunning, true},
		"job":         {changes{job}, corev1.PodSucceeded, false},
		"helm hook":   {changes{never, annotated("helm.sh/hook", "test")}, corev1.PodSucceeded, false},
		"long job":    {changes{job, annotated(Annotation, "ready")}, corev1.PodRunning, true},
		"failing job": {changes{job, annotated(Annotation, "fail")}, corev1.PodFailed, false},
		"crashing":    {changes{annotated(Annotation, "fail")}, corev1.PodRunning, false},
		"oom":         {changes{annotated(Annotation, "oom")}, corev1.PodRunning, false},
		"oom, once":   {changes{never, annotated(Annotation, "oom")}, corev1.PodFailed, false},
		"slow":        {changes{annotated(DelayAnnotation, "10s")}, corev1.PodRunning, false},
		"slow job":    {changes{job, annotated(DelayAnnotation, "10s")}, corev1.PodRunning, false},
		"bad delay":   {changes{annotated(DelayAnnotation, "10")}, corev1.PodPending, false},
		"unready":     {changes{annotated(Annotation, "unready")}, corev1.PodRunning, false},
		"misspelt":    {changes{annotated(Annotation, "(killed)")}, corev1.PodPending, false},
		"deleted":     {changes{deleted}, corev1.PodSucceeded, false},
		"deleted job": {changes{job, deleted}, corev1.PodFailed, false},
		"gated": {
			changes{
				func(p *corev1.Pod) { p.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "x"}} },
			}, corev1.PodRunning, false,
		},
		"out of time": {changes{func(p *corev1.Pod) {
			p.Spec.ActiveDeadlineSeconds, p.Status.StartTime = new(int64(5)), &metav1.Time{Time: now.Add(-time.Minute)}
		}}, corev1.PodFailed, false},
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{
			RestartPolicy:  corev1.RestartPolicyAlways,
			InitContainers: []corev1.Container{{Name: "init"}, {Name: "sidecar", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}},
			Containers:     []corev1.Container{{Name: "main"}},
		}}
		for _, change := range c.changes {
			change(pod)
		}
		pod.Status = nextStep(pod, faults{}, addrs, addrs, now).status
		ready := pod.Status.Conditions[len(pod.Status.Conditions)-1]
		if pod.Status.Phase != c.phase || ready.Type != corev1.PodReady || (ready.Status == corev1.ConditionTrue) != c.ready {
			t.Errorf("%s: %s, %v", name, pod.Status.Phase, ready)
		}
		if later := nextStep(pod, faults{}, addrs, addrs, now.Add(9*time.Second)).status; !equality.Semantic.DeepEqual(later, pod.Status) {
			t.Errorf("%s never settles", name)
		}
	}
}

func TestASlowPodThenCrashesWithTheKubeletsPauses(t *testing.T) {
	pod := &corev1.Pod{Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyOnFailure, Containers: []corev1.Container{{Name: "main"}}}}
	pod.Annotations = map[string]string{Annotation: "oom", DelayAnnotation: "3s"}
	now := time.Now()
	for restarts, seconds := range []time.Duration{3, 10, 20, 40, 80, 160, 300, 300} {
		step := nextStep(pod, faults{}, nil, nil, now)
		pod.Status = step.status
		c := pod.Status.ContainerStatuses[0]
		if int(c.RestartCount) != restarts || step.wake.Sub(now) != seconds*time.Second {
			t.Fatalf("step %d: %d restarts, and the next in %v", restarts, c.RestartCount, step.wake.Sub(now))
		}
		if restarts > 0 && (c.State.Waiting.Reason != crashLoop || c.LastTerminationState.Terminated.Reason != "OOMKilled") {
			t.Fatalf("step %d: %v", restarts, c)
		}
		now = step.wake
	}
}

func TestAddressesAreUniqueAndAllUsed(t *testing.T) {
	ranges := []netip.Prefix{netip.MustParsePrefix("10.42.0.0/28"), netip.MustParsePrefix("fd00::/64")}
	const room = 14 // less the network's and the broadcast address
	a, random, held := newAddresses(ranges), rand.New(rand.NewPCG(3, 4)), map[cache.ObjectName][]netip.Addr{}
	for range 5000 {
		pod := cache.ObjectName{Name: strconv.Itoa(random.IntN(20))}
		if held[pod] != nil {
			if random.IntN(3) == 0 {
				a.release(pod)
				delete(held, pod)
			}
			continue
		}
		addrs, err := a.assign(pod)
		if (err != nil) != (len(held) == room) {
			t.Fatalf("with %d pods: %v", len(held), err)
		}
		for i, addr := range addrs {
			for _, other := range held {
				if addr == other[i] || !ranges[i].Contains(addr) {
					t.Fatalf("%s is taken or out of range", addr)
				}
			}
		}
		if err == nil {
			held[pod] = addrs
		}
	}
}
