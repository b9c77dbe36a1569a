package server

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"time"

	"k8s.io/client-go/informers"

	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/clients"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/server/apiserver"
	"github.com/lite/lite/pkg/simulated"
	"github.com/lite/lite/pkg/systemd"
)

// node is what the setting `node` adds to a server, which calls these methods in this order.
type node interface {
	CheckHost(*lifecycle.Manager) error
	// StartNetwork returns the address at which pods find the API, and a function for the node's own. Either may be absent.
	StartNetwork(context.Context, *lifecycle.Manager) (pods netip.Addr, own func() netip.Addr, err error)
	// EndPods is called if the database has gone back in time.
	EndPods(context.Context, *slog.Logger)
	Extend(*apiserver.Server)
	BackUpWith(*backup.Scheduler)
	// Start is also given systemd's watchdog period, or 0.
	Start(context.Context, *lifecycle.Manager, clients.Factory, informers.SharedInformerFactory, time.Duration) error

	// JoinAndStart is all that an agent calls after CheckHost.
	JoinAndStart(ctx context.Context, m *lifecycle.Manager, watchdog time.Duration) error

	// BeforeStop is called when lite is told to stop, while all of it still runs.
	BeforeStop(systemd.Notifier)
}

// noNode does nothing at any step.
type noNode struct{}

func (noNode) CheckHost(*lifecycle.Manager) error    { return nil }
func (noNode) EndPods(context.Context, *slog.Logger) {}
func (noNode) Extend(*apiserver.Server)              {}
func (noNode) BackUpWith(*backup.Scheduler)          {}
func (noNode) BeforeStop(systemd.Notifier)           {}

func (noNode) StartNetwork(context.Context, *lifecycle.Manager) (netip.Addr, func() netip.Addr, error) {
	return netip.Addr{}, nil, nil
}

func (noNode) Start(context.Context, *lifecycle.Manager, clients.Factory, informers.SharedInformerFactory, time.Duration) error {
	return nil
}

func (noNode) JoinAndStart(context.Context, *lifecycle.Manager, time.Duration) error {
	return errors.New("an agent is a local node")
}

type simulatedNode struct {
	noNode
	node *simulated.Node
}

func (n simulatedNode) Extend(api *apiserver.Server) {
	api.Filters, api.CheckDial = append(api.Filters, n.node.Filter), n.node.CheckDial
}

func (n simulatedNode) Start(
	ctx context.Context, m *lifecycle.Manager, api clients.Factory, caches informers.SharedInformerFactory, _ time.Duration,
) error {
	m.Begin("node")
	m.Go("simulated node", func(ctx context.Context) error { return n.node.Run(ctx, api.AdminConfig("simulated-node"), caches) })
	if err := channel.Await(ctx, n.node.Ready()); err != nil {
		return err
	}
	m.Log.Info("simulating a node: no container runs")
	return nil
}
