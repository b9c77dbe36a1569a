//go:build linux && !core

package server

import (
	"k8s.io/client-go/kubernetes"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/node/storage"
	"github.com/lite/lite/pkg/status"
)

// prepareVolumes is called before the informers start.
func (n *localNode) prepareVolumes(part *part, client kubernetes.Interface) {
	core := n.cache.Core().V1()
	n.volumes = &storage.Provisioner{
		Dir: n.cfg.Storage.Path, Node: storage.Node{Name: n.node.Name, ID: n.node.ID, Server: n.member == nil},
		Client: client.CoreV1().PersistentVolumes(), Claims: core.PersistentVolumeClaims().Lister(), Volumes: core.PersistentVolumes().Lister(),
		Events: newRecorder(part.ctx, client, config.PartLocalStorage),
	}
	if n.member != nil {
		n.volumes.Registry = n.member.Volumes()
	} else {
		n.volumes.Registry = storage.APIRegistry{Node: n.volumes.Node, Client: client}
	}
}

func (n *localNode) startVolumes(part *part) {
	if core := n.cache.Core().V1(); n.cfg.Runs(config.PartLocalStorage) {
		n.resync(part, n.volumes.Sync, core.PersistentVolumeClaims().Informer(), core.PersistentVolumes().Informer())
	}
}

func (n *localNode) reportVolumes(r *status.Report) []string {
	problems, orphaned := n.volumes.Mismatches()
	r.Warnings = append(r.Warnings, orphaned...)
	return problems
}
