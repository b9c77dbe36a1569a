//go:build linux

package agent

import (
	"context"
	"log/slog"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/clients"
	joinclient "github.com/lite/lite/pkg/join/client"
	"github.com/lite/lite/pkg/node/kubelet"
	"github.com/lite/lite/pkg/node/network"
	"github.com/lite/lite/pkg/node/quiesce"
	"github.com/lite/lite/pkg/resync"
)

// env is what a feature of every node may use.
type env struct {
	options
	// Name is the Node's, and ID tells the machine under any name.
	Name, ID string
	// On an agent, every client has the node's own identity and rights.
	Clients clients.Factory
	// Informers are started once the features are built. Cached is closed when they know the cluster.
	Informers informers.SharedInformerFactory
	Cached    <-chan struct{}
	// Member and Tunnels are nil on a server.
	Member  *joinclient.Member
	Tunnels *joinclient.Tunnels
	Network *network.Manager
	// Runtime starts after the features, which may add to it.
	Runtime *runtime
	Kubelet *kubelet.Handle
	Pods    *quiesce.Pods
	// Backups is nil on an agent.
	Backups *backup.Scheduler
	Log     *slog.Logger
}

// loop calls sync whenever one of the informers or the host's address changes.
func (e env) loop(sync func(context.Context) error, on ...cache.SharedIndexInformer) resync.Loop {
	return resync.Loop{Sync: sync, Caches: e.Informers, On: on, Also: e.Network.OnChange, Log: e.Log}
}
