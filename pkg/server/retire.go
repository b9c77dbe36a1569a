package server

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/node/registration"
	"github.com/lite/lite/pkg/node/simulated"
)

// webhookPatience bounds a write of the start's that a webhook with no backend may hold up.
const webhookPatience = 5 * time.Second

// retireNodes deletes the Node of an earlier --node. Nothing would ever finish ending its pods.
func (s *server) retireNodes(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, webhookPatience)
	defer cancel()
	nodes, _ := s.controllers.Informers().Core().V1().Nodes().Lister().List(labels.Everything()) // a cache's cannot fail
	for _, node := range nodes {
		if node.Labels[registration.Label] != "" && s.cfg.Node != config.NodeLocal || node.Labels[simulated.Label] != "" && s.cfg.Node != config.NodeSimulated {
			s.log.Info("deleting the Node of an earlier --node", "node", node.Name)
			if err := kubernetes.NewForConfigOrDie(s.adminConfig("node")).CoreV1().Nodes().Delete(ctx, node.Name, metav1.DeleteOptions{}); err != nil {
				s.log.Warn("cannot delete it: use `lite kubectl delete node`", "err", err)
			}
		}
	}
}
