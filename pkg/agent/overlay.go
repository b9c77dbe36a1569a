//go:build linux

package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/node/network/overlay"
	"github.com/lite/lite/pkg/nodes"
	"github.com/lite/lite/pkg/resync"
	"github.com/lite/lite/pkg/status"
)

// hasPeers is false of a server that no other node can join.
func hasPeers(cfg config.Config) bool {
	return cfg.HasOverlay() && (cfg.Role == config.RoleAgent || cfg.Joinable() || cfg.Datastore.Shared())
}

func newOverlay(_ context.Context, env env) (lifecycle.Service, error) {
	members, client := env.Informers.Core().V1().Nodes(), env.Clients.Admin("node").CoreV1().Nodes()
	link := overlay.New(env.network.StateDir, env.Log)
	sync := func(ctx context.Context) error {
		self := env.self()
		if self.Node.Name == "" {
			_, err := link.Follow(self, nil)
			return err
		}
		var peers []overlay.Peer
		for _, node := range env.otherNodes() {
			if peer, encrypted := self.PeerOf(node); encrypted {
				peers = append(peers, peer)
			}
		}
		offer, failure := link.Follow(self, peers)
		patch, err := annotating(self.Node, map[string]string{
			nodes.WireGuardAnnotation: offer, nodes.UnreachableAnnotation: strings.Join(link.Unreachable(), ","),
		})
		if patch != nil {
			_, err = client.Patch(ctx, env.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		}
		return errors.Join(failure, err)
	}
	check := func(_ context.Context, r *status.Report) []string {
		// A server that takes agents reports for every node.
		if !env.cfg.Joinable() {
			r.Warnings = append(r.Warnings, overlay.Warnings(env.Name, link.Unreachable(), nodes.List(members.Lister()))...)
		}
		if err := link.Problem(); err != nil {
			return []string{fmt.Sprintf("pods on other networks are out of reach, as WireGuard cannot be set up: %v: "+
				"mend that or, to route their ranges yourself, pass --disable=wireguard to the servers", err)}
		}
		return nil
	}
	loop := resync.Loop{
		Sync: sync, Caches: env.Informers, On: []cache.SharedIndexInformer{members.Informer()}, Log: env.Log,
		Also: func(changed func()) {
			env.Network.OnChange(changed)
			link.OnChange(changed)
			if env.Tunnels != nil {
				env.Tunnels.OnChange(changed)
			}
		},
	}.Service("note its WireGuard key on the Node", check)
	return lifecycle.Service{
		Run: func(ctx context.Context) error {
			both, ctx := errgroup.WithContext(ctx)
			both.Go(func() error { return link.Run(ctx) })
			both.Go(func() error { return loop.Run(ctx) })
			return both.Wait()
		},
		Health: loop.Health,
	}, nil
}

// annotating returns the patch that gives a Node some annotations, or nil if it has them. An empty one is removed.
func annotating(node *corev1.Node, wanted map[string]string) ([]byte, error) {
	changes := map[string]*string{}
	for key, value := range wanted {
		if value != node.Annotations[key] {
			changes[key] = nil
			if value != "" {
				changes[key] = &value
			}
		}
	}
	if len(changes) == 0 {
		return nil, nil
	}
	text, err := json.Marshal(changes)
	return fmt.Appendf(nil, `{"metadata": {"annotations": %s}}`, text), err
}
