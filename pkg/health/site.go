package health

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/lite/lite/pkg/nodes"
	"github.com/lite/lite/pkg/status"
)

// Site adds the cluster's pods, and whether its workloads work, to `lite status`. It looks only when it is asked.
type Site struct {
	// Caches are the API server's own. Client is asked for the rest.
	Caches informers.SharedInformerFactory
	Client func() *rest.Config
	// Stranded reports whether a volume is on a machine that has left the cluster.
	Stranded func(*corev1.PersistentVolume, []*corev1.Node) bool
	// Started is when lite was.
	Started time.Time

	checker Checker
}

// Part is the name of the site in `lite status`. Only a cluster with real nodes has it.
const Part = "workloads"

// Report needs the report's LocalNode to be filled in.
func (s *Site) Report(ctx context.Context, r *status.Report) {
	// Listing a cache by no label cannot fail.
	var c Cluster
	core := s.Caches.Core().V1()
	c.Nodes, _ = core.Nodes().Lister().List(labels.Everything())
	c.Pods, _ = core.Pods().Lister().List(labels.Everything())
	if n := r.LocalNode; n != nil && n.RunningPods != nil {
		c.Local = Runtime{Node: n.Name, Running: n.RunningPods, Started: s.Started}
	}
	if slices.ContainsFunc(c.Nodes, isReal) {
		r.AddPart(Part, s.check(ctx, c, r))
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

func (s *Site) check(ctx context.Context, c Cluster, r *status.Report) (problems []string) {
	if err := s.readRest(ctx, &c); err != nil {
		return []string{fmt.Sprintf("the workloads cannot be checked: %v: see lite's log", err)}
	}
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

func (s *Site) readRest(ctx context.Context, c *Cluster) error {
	core, all := s.Caches.Core().V1(), labels.Everything()
	c.Services, _ = core.Services().Lister().List(all)
	c.Slices, _ = s.Caches.Discovery().V1().EndpointSlices().Lister().List(all)
	volumes, _ := core.PersistentVolumes().Lister().List(all)
	c.Stranded = map[string]bool{}
	for _, v := range volumes {
		c.Stranded[v.Name] = s.Stranded(v, c.Nodes)
	}

	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	config := s.Client()
	config.ContentType = runtime.ContentTypeProtobuf
	// This version is answered from memory, whatever the state of the datastore.
	client, cached := kubernetes.NewForConfigOrDie(config), metav1.ListOptions{ResourceVersion: "0"}
	claims, err := client.CoreV1().PersistentVolumeClaims("").List(ctx, cached)
	if err != nil {
		return err
	}
	deployments, err := client.AppsV1().Deployments("").List(ctx, cached)
	if err != nil {
		return err
	}
	statefulSets, err := client.AppsV1().StatefulSets("").List(ctx, cached)
	if err != nil {
		return err
	}
	daemonSets, err := client.AppsV1().DaemonSets("").List(ctx, cached)
	if err != nil {
		return err
	}
	c.Claims, c.Deployments, c.StatefulSets, c.DaemonSets = claims.Items, deployments.Items, statefulSets.Items, daemonSets.Items
	return nil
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
