package server

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	listers "k8s.io/client-go/listers/core/v1"

	"github.com/lite/lite/pkg/clients"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/join"
	"github.com/lite/lite/pkg/node/registration"
	"github.com/lite/lite/pkg/nodes"
)

// retireNodes deletes a Node that this server registered under other settings.
// Nothing would ever finish ending its pods, and upstream's address allocator
// refuses to start beside one from another range. A real node goes only if the user says so.
func retireNodes(ctx context.Context, cfg config.Config, client typed.NodeInterface, cached listers.NodeLister, log *slog.Logger) error {
	list, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, clients.WebhookTimeout)
	defer cancel()
	id := registration.RecordedID(cfg.DataDir.NodeIdentity())
	for _, node := range list.Items {
		kind := ownKind(node, id, cfg)
		if kind == "" && node.Labels[nodes.Label] != "" && !inRange(node, cfg) {
			return &config.Problems{
				Errors: []string{
					fmt.Sprintf("cluster-cidr: the node %s has %s, which is not in it: give the range that the cluster had, "+
						"and to change it, first delete the other nodes", node.Name, node.Spec.PodCIDR),
				},
			}
		}
		if kind == "" || kind == cfg.Node && inRange(node, cfg) {
			continue
		}
		if kind == config.NodeLocal && cfg.Node != config.NodeLocal && !cfg.Local.Declined {
			var problems config.Problems
			problems.Errorf("node: this server has the local node %s, which this start would delete with its pods: "+
				"pass --node=local to keep it, or --node=none to give it up", node.Name)
			return &problems
		}
		log.Info("deleting a Node of earlier settings", "node", node.Name)
		if err := client.Delete(ctx, node.Name, metav1.DeleteOptions{}); err != nil {
			log.Warn("cannot delete it: use `lite kubectl delete node`", "err", err)
			continue
		}
		// The controllers are about to read this cache.
		_ = wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, func(context.Context) (bool, error) {
			_, err := cached.Get(node.Name)
			return err != nil, nil
		})
	}
	return nil
}

// ownKind is the --node that made a Node, or "" if it is not this server's.
func ownKind(node corev1.Node, id string, cfg config.Config) config.Node {
	switch label, alone := node.Labels[nodes.Label], !cfg.Datastore.Shared(); {
	case label != "" && (label == id || alone && node.Annotations[join.KeyAnnotation] == ""):
		return config.NodeLocal
	case node.Labels[nodes.SimulatedLabel] != "" && alone:
		return config.NodeSimulated
	}
	return ""
}

func inRange(node corev1.Node, cfg config.Config) bool {
	return !slices.ContainsFunc(node.Spec.PodCIDRs, func(text string) bool {
		podCIDR, _ := netip.ParsePrefix(text) // the API has validated it
		return !slices.ContainsFunc(cfg.ClusterCIDRs, podCIDR.Overlaps)
	})
}
