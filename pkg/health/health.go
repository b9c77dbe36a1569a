// Package health says what keeps a site from working: it turns the cluster's objects into findings, each with its cause
// and a remedy. It does no I/O.
package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
)

// Grace is how long something may be amiss before it is a finding, as in a rollout or at a boot.
const Grace = 30 * time.Second

// Cause is a sort of finding. The values appear in JSON and in metrics, so they must not change.
type Cause string

// The causes.
const (
	NodeNotReady        Cause = "NodeNotReady"
	VolumeStranded      Cause = "VolumeStranded"
	ClaimLost           Cause = "ClaimLost"
	ClaimStuck          Cause = "ClaimStuck"
	ImageMissing        Cause = "ImageMissing"
	CrashLoop           Cause = "CrashLoop"
	WorkloadUnavailable Cause = "WorkloadUnavailable"
	NoEndpoint          Cause = "NoEndpoint"
)

// Causes lists them all, the nearest to the root first.
var Causes = []Cause{NodeNotReady, VolumeStranded, ClaimLost, ClaimStuck, ImageMissing, CrashLoop, WorkloadUnavailable, NoEndpoint}

// Finding is one thing that is wrong.
type Finding struct {
	Cause Cause `json:"cause"`
	// Object has the form Kind/namespace/name.
	Object  string `json:"object"`
	Message string `json:"message"`
	// Repeats is set if another finding's message says the same.
	Repeats bool `json:"-"`

	// since is when it began, by the cluster's clock. The zero time needs no grace.
	since time.Time
	// coveredBy is the workload whose being unavailable would say the same.
	coveredBy string
}

// Cluster is what the findings are made from.
type Cluster struct {
	Nodes        []*corev1.Node
	Pods         []*corev1.Pod
	Services     []*corev1.Service
	Slices       []*discoveryv1.EndpointSlice
	Claims       []*corev1.PersistentVolumeClaim
	Deployments  []*appsv1.Deployment
	StatefulSets []*appsv1.StatefulSet
	DaemonSets   []*appsv1.DaemonSet
	// Stranded names the volumes that are on machines which have left the cluster.
	Stranded map[string]bool
	// Local is what the runtime of this machine's node says, if there is one.
	Local Runtime
}

// Runtime knows better than a pod's status, which after a power cut is that from before.
type Runtime struct {
	Node string
	// Running holds the UIDs of the pods that have a running container.
	Running map[string]bool
	// Started is when lite was.
	Started time.Time
}

func (r Runtime) contradicts(pod *corev1.Pod) bool {
	return r.Node != "" && pod.Spec.NodeName == r.Node && !r.Running[string(pod.UID)] &&
		condition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// startedFor is zero for another node's pod.
func (r Runtime) startedFor(pod *corev1.Pod) time.Time {
	if pod.Spec.NodeName != r.Node {
		return time.Time{}
	}
	return r.Started
}

// Checker remembers when it first saw each finding, for a clock that has gone back and for pods that are replaced
// faster than the grace. Its zero value is ready to use.
type Checker struct {
	mu   sync.Mutex
	seen map[findingID]sighting
	last time.Time
}

type findingID struct {
	cause  Cause
	object string
}

type sighting struct{ first, since time.Time }

// unbroken is how far apart two checks may be for a finding in both to have lasted, whatever the cluster says of its start.
const unbroken = 10 * time.Second

// Check returns what has been wrong for longer than the grace, and lines for what is only worth knowing.
func (c *Checker) Check(cluster Cluster, now time.Time) (findings []Finding, warnings []string) {
	all := slices.Concat(cluster.nodes(), cluster.claims(), cluster.workloads(now), cluster.loadBalancers())
	c.mu.Lock()
	defer c.mu.Unlock()
	seen, starting := make(map[findingID]sighting, len(all)), []string{}
	for _, f := range all {
		id, first := findingID{f.Cause, f.Object}, now
		if before, known := c.seen[id]; known && (before.since.Equal(f.since) || now.Sub(c.last) < unbroken) {
			first = before.first
		}
		seen[id] = (sighting{first, f.since})
		if now.Sub(f.since) >= Grace || now.Sub(first) >= Grace {
			findings = append(findings, f)
		} else if f.Cause == WorkloadUnavailable {
			starting = append(starting, f.Object)
		}
	}
	c.seen, c.last = seen, now
	slices.Sort(starting)
	if len(starting) > 0 {
		warnings = []string{
			fmt.Sprintf("no pod is ready yet of %s: that is a problem if it lasts %v", brief(strings.Join(starting, ", ")), Grace),
		}
	}
	for i, f := range findings {
		findings[i].Repeats = f.coveredBy != "" && slices.ContainsFunc(findings, func(other Finding) bool {
			return other.Cause == WorkloadUnavailable && other.Object == f.coveredBy
		})
	}
	slices.SortFunc(findings, func(a, b Finding) int {
		return cmp.Or(slices.Index(Causes, a.Cause)-slices.Index(Causes, b.Cause), cmp.Compare(a.Object, b.Object))
	})
	return findings, append(warnings, cluster.memoryKills(now)...)
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
