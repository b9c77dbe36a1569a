//go:build linux && !core

package server

import (
	"context"
	"net/netip"
	"testing/fstest"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/lite/lite/manifests"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/controllers/servicelb"
	"github.com/lite/lite/pkg/node/dns"
	"github.com/lite/lite/pkg/node/storage"
	"github.com/lite/lite/pkg/resync"
)

// mayHaveNodes reports whether the cluster may get a node of lite's, here or elsewhere.
func (s *server) mayHaveNodes() bool {
	return s.cfg.NodesFit() == nil && (s.cfg.Node == config.NodeLocal || s.cfg.Joinable() || s.cfg.Elects())
}

// bundled returns the objects that a cluster with such nodes needs.
func bundled(cfg config.Config) (fstest.MapFS, error) {
	return manifests.Bundled(cfg, netip.AddrPortFrom(networkOf(cfg).Address(), dns.Port))
}

// addNodeDuties is called before the controllers' informers start.
func (d *duties) addNodeDuties(part *part) {
	cached := d.manager.Informers().Core().V1()
	client := kubernetes.NewForConfigOrDie(d.adminConfig("node"))
	loop := func(pass func(context.Context) error, informers ...cache.SharedIndexInformer) {
		part.run(func(ctx context.Context) error {
			if err := await(ctx, d.manager.Ready()); err != nil {
				return err
			}
			return resync.New().Run(ctx, d.log, pass, informers...)
		})
	}
	nodes, services := cached.Nodes().Informer(), cached.Services().Informer()
	if claims := cached.PersistentVolumeClaims(); d.cfg.Runs(config.PartLocalStorage) {
		loop(storage.Resizer{Client: client.CoreV1(), Claims: claims.Lister()}.Sync, claims.Informer())
	}
	if d.cfg.Runs(config.PartServiceLB) {
		balancer := &servicelb.Balancer{
			Client: client.CoreV1(), Services: cached.Services().Lister(), Nodes: cached.Nodes().Lister(),
			Events: newRecorder(part.ctx, client, config.PartServiceLB),
		}
		d.warnings = balancer.Problems
		loop(balancer.Sync, services, nodes)
	}
}

func newRecorder(ctx context.Context, client kubernetes.Interface, part config.Part) record.EventRecorder {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&typed.EventSinkImpl{Interface: client.CoreV1().Events("")})
	return broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "lite-" + string(part)})
}
