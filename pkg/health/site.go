package health

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"

	"github.com/lite/lite/pkg/nodes"
	"github.com/lite/lite/pkg/status"
)

// Site adds the cluster's pods, and whether its workloads work, to `lite status`.
// It looks only when it is asked, and only at caches, so it answers whatever the state of the datastore.
type Site struct {
	caches   informers.SharedInformerFactory
	stranded func(*corev1.PersistentVolume, []*corev1.Node) bool
	started  time.Time
	checker  Checker
}

// NewSite must be called before the informers start. stranded reports whether a
// volume is on a machine that has left the cluster, and started is when lite was.
func NewSite(
	caches informers.SharedInformerFactory, stranded func(*corev1.PersistentVolume, []*corev1.Node) bool, started time.Time,
) *Site {
	s := &Site{caches: caches, stranded: stranded, started: started}
	s.read() // this asks for them
	return s
}

func (s *Site) read() (c Cluster) {
	// Listing a cache by no label cannot fail.
	core, apps, all := s.caches.Core().V1(), s.caches.Apps().V1(), labels.Everything()
	c.Nodes, _ = core.Nodes().Lister().List(all)
	c.Pods, _ = core.Pods().Lister().List(all)
	c.Services, _ = core.Services().Lister().List(all)
	c.Claims, _ = core.PersistentVolumeClaims().Lister().List(all)
	c.Slices, _ = s.caches.Discovery().V1().EndpointSlices().Lister().List(all)
	c.Deployments, _ = apps.Deployments().Lister().List(all)
	c.StatefulSets, _ = apps.StatefulSets().Lister().List(all)
	c.DaemonSets, _ = apps.DaemonSets().Lister().List(all)
	volumes, _ := core.PersistentVolumes().Lister().List(all)
	c.Stranded = map[string]bool{}
	for _, v := range volumes {
		c.Stranded[v.Name] = s.stranded(v, c.Nodes)
	}
	return c
}

// Part is the name of the site in `lite status`. Only a cluster with real nodes has it.
const Part = "workloads"

// Report needs the report's LocalNode to be filled in.
func (s *Site) Report(_ context.Context, r *status.Report) {
	c := s.read()
	if n := r.LocalNode; n != nil && n.RunningPods != nil {
		c.Local = Runtime{Node: n.Name, Running: n.RunningPods, Started: s.started}
	}
	if slices.ContainsFunc(c.Nodes, isReal) {
		r.AddPart(Part, s.check(c, r))
	}
	r.Pods = c.countPods()
	if r.Pods.Pending > 0 && len(c.Nodes) == 0 {
		r.Warnf("there is no node for %s: start lite as root with --node=local to run them, "+
			"or with --node=simulated to have them reported as running", english.Plural(r.Pods.Pending, "pending pod", ""))
	}
}

// isReal leaves out the simulated node, and Nodes that a test has made.
func isReal(n *corev1.Node) bool {
	return n.Labels[nodes.Label] != "" || n.Labels[nodes.SimulatedLabel] == "" && n.Status.NodeInfo.ContainerRuntimeVersion != ""
}

func (s *Site) check(c Cluster, r *status.Report) (problems []string) {
	found, warnings := s.checker.Check(c, time.Now())
	for _, f := range found {
		r.Findings = append(r.Findings, status.Finding{Cause: string(f.Cause), Object: f.Object, Message: f.Message})
		// The part node speaks for this machine.
		if !f.Repeats && (r.LocalNode == nil || f.Object != "Node/"+r.LocalNode.Name) {
			problems = append(problems, f.Message)
		}
	}
	r.Warnings = append(r.Warnings, firstLines(warnings)...)
	return firstLines(problems)
}

func firstLines(lines []string) []string {
	const most = 20
	if len(lines) <= most {
		return lines
	}
	return append(lines[:most], fmt.Sprintf("and %d more like these", len(lines)-most))
}

func (c Cluster) countPods() *status.Pods {
	var count status.Pods
	byName := map[string]*corev1.Node{}
	for _, node := range c.Nodes {
		byName[node.Name] = node
	}
	for _, pod := range c.Pods {
		switch pod.Status.Phase {
		case corev1.PodPending:
			count.Pending++
		case corev1.PodRunning:
			count.Running++
			if serves(pod, byName[pod.Spec.NodeName], c.Local) {
				count.Ready++
			}
		case corev1.PodSucceeded:
			count.Succeeded++
		case corev1.PodFailed:
			count.Failed++
		default:
			count.Unknown++
		}
	}
	return &count
}
