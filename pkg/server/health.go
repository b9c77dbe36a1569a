package server

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/lite/lite/pkg/health"
	"github.com/lite/lite/pkg/node/registration"
	"github.com/lite/lite/pkg/node/storage"
	"github.com/lite/lite/pkg/simulated"
	"github.com/lite/lite/pkg/status"
)

// checker is one for the process, as the server is.
var checker health.Checker

// hasRealNodes leaves out the simulated node, and Nodes that a test has made.
func (s *server) hasRealNodes() bool {
	nodes, _ := s.api.Informers().Core().V1().Nodes().Lister().List(labels.Everything()) // a cache's cannot fail
	return slices.ContainsFunc(nodes, func(n *corev1.Node) bool {
		return n.Labels[registration.Label] != "" || n.Labels[simulated.Label] == "" && n.Status.NodeInfo.ContainerRuntimeVersion != ""
	})
}

// reportWorkloads says whether the site works. It looks only when it is asked.
func (s *server) reportWorkloads(ctx context.Context, r *status.Report) (problems []string) {
	cluster, err := s.site(ctx)
	if err != nil {
		return []string{fmt.Sprintf("the workloads cannot be checked: %v: see lite's log", err)}
	}
	cluster.Local = localRuntime(r)
	found, warnings := checker.Check(cluster, time.Now())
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

func localRuntime(r *status.Report) health.Runtime {
	if r.LocalNode == nil || r.LocalNode.RunningPods == nil {
		return health.Runtime{}
	}
	return health.Runtime{Node: r.LocalNode.Name, Running: r.LocalNode.RunningPods, Started: time.Now().Add(-time.Duration(r.UptimeSeconds) * time.Second)}
}

func firstLines(lines []string) []string {
	const most = 20
	if len(lines) <= most {
		return lines
	}
	return append(lines[:most], fmt.Sprintf("and %d more like these", len(lines)-most))
}

// site takes what the API server has cached for itself, and asks it for the rest.
func (s *server) site(ctx context.Context) (c health.Cluster, err error) {
	// Listing a cache by no label cannot fail.
	core, all := s.api.Informers().Core().V1(), labels.Everything()
	c.Nodes, _ = core.Nodes().Lister().List(all)
	c.Pods, _ = core.Pods().Lister().List(all)
	c.Services, _ = core.Services().Lister().List(all)
	c.Slices, _ = s.api.Informers().Discovery().V1().EndpointSlices().Lister().List(all)
	volumes, _ := core.PersistentVolumes().Lister().List(all)
	c.Stranded = map[string]bool{}
	for _, v := range volumes {
		c.Stranded[v.Name] = storage.Stranded(v, c.Nodes)
	}

	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	config := s.adminConfig("status")
	config.ContentType = runtime.ContentTypeProtobuf
	// This version is answered from memory, whatever the state of the datastore.
	client, cached := kubernetes.NewForConfigOrDie(config), metav1.ListOptions{ResourceVersion: "0"}
	claims, err := client.CoreV1().PersistentVolumeClaims("").List(ctx, cached)
	if err != nil {
		return c, err
	}
	deployments, err := client.AppsV1().Deployments("").List(ctx, cached)
	if err != nil {
		return c, err
	}
	statefulSets, err := client.AppsV1().StatefulSets("").List(ctx, cached)
	if err != nil {
		return c, err
	}
	daemonSets, err := client.AppsV1().DaemonSets("").List(ctx, cached)
	if err != nil {
		return c, err
	}
	c.Claims, c.Deployments, c.StatefulSets, c.DaemonSets = claims.Items, deployments.Items, statefulSets.Items, daemonSets.Items
	return c, nil
}
