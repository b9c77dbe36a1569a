//go:build linux && !core

package server

import (
	"context"
	"net/http"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/lite/lite/pkg/clients"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/controllers/evicted"
	"github.com/lite/lite/pkg/controllers/manifests/cluster"
	"github.com/lite/lite/pkg/controllers/servicelb"
	joinserver "github.com/lite/lite/pkg/join/server"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/node/metrics"
	"github.com/lite/lite/pkg/node/storage"
	"github.com/lite/lite/pkg/nodes"
)

const fullBuild = true

// The rows that the core build leaves out.
var (
	fullServerFeatures = lifecycle.Table[serverEnv]{
		{Name: "agents", New: newAgents},
		{Name: "keys of Ingresses", Disable: config.FeatureIngress, When: config.Config.Joinable, New: newKeyAccess},
		{Name: "tunnels", When: takesAgents, New: newTunnels},
		{Name: "policies for agents", Disable: config.FeatureNetworkPolicy, When: servesPolicies, New: newPolicySource},
		{Name: "metrics", Disable: config.FeatureMetrics, When: config.Config.MayHaveNodes, Objects: "metrics.yaml", New: newMetrics},
		{Name: "owners of claims", Disable: config.FeatureLocalStorage, When: config.Config.MayHaveNodes, New: newClaimMarker},
		{Name: "digests of images", Disable: config.FeatureRollOn, When: rollsOn, New: newImagePins},
	}
	fullLeaderFeatures = lifecycle.Table[leaderEnv]{
		{
			Name: "volume-resizer", Disable: config.FeatureLocalStorage, When: config.Config.MayHaveNodes,
			FirstUse: firstClaim, New: newResizer,
		},
		{Name: "servicelb", Disable: config.FeatureServiceLB, When: config.Config.MayHaveNodes, FirstUse: firstBalancer, New: newBalancer},
		{
			Name: "ingress", Disable: config.FeatureIngress, When: config.Config.MayHaveNodes,
			FirstUse: firstIngress, New: newIngressReporter,
		},
		{Name: "roll-on", Disable: config.FeatureRollOn, When: rollsOn, FirstUse: firstRollOn, New: newRollOn},
		{Name: "evicted-pods", Disable: "evicted-pods", When: config.Config.MayHaveNodes, FirstUse: firstEvicted, New: newEvictedCollector},
	}
)

func newAgents(_ context.Context, env serverEnv) (lifecycle.Service, error) {
	refusal := joinserver.Refusal(env.Config)
	invite := func(mux *http.ServeMux) { joinserver.ServeInvitations(mux, env.Keys, env.Address, refusal) }
	if refusal != nil {
		return lifecycle.Service{Routes: invite}, nil
	}
	roles, bindings := joinserver.Policy()
	env.API.Roles, env.API.Bindings = append(env.API.Roles, roles...), append(env.API.Bindings, bindings...)
	watches, caches := &joinserver.Watches{}, env.API.Informers()
	env.API.Filters = append(env.API.Filters, watches.Filter)
	cluster, endpoints := joinserver.ClusterOf(env.Config, env.Address().Port()), caches.Discovery().V1().EndpointSlices()
	registrar := joinserver.Registrar{
		Keys: env.Keys, Cluster: cluster, Admin: env.Clients.AdminConfig("node"), Nodes: caches.Core().V1().Nodes().Lister(), Log: env.Log,
		IsServer: func(address netip.Addr) bool {
			isIt := func(server netip.AddrPort) bool { return server.Addr() == address }
			return env.Keys.Covers(address.String()) || slices.ContainsFunc(nodes.Servers(endpoints.Lister(), cluster.Pods), isIt)
		},
		Volumes: func(name, id string) joinserver.Volumes {
			return storage.APIRegistry{Node: storage.Node{Name: name, ID: id}, Client: env.Clients.Admin("node")}
		},
	}
	return lifecycle.Service{Routes: func(mux *http.ServeMux) {
		invite(mux)
		registrar.Serve(mux)
	}}, watches.Follow(caches.Core().V1().Nodes().Informer())
}

func newMetrics(_ context.Context, env serverEnv) (lifecycle.Service, error) {
	env.API.Groups = append(env.API.Groups, metrics.Group)
	return lifecycle.Service{}, nil
}

func newClaimMarker(_ context.Context, env serverEnv) (lifecycle.Service, error) {
	env.API.Admission = append(env.API.Admission, storage.ClaimAdmission{
		Declared: func(group, kind string, object metav1.Object) bool {
			return cluster.Observe(parse.Kind{Group: group, Kind: kind}, object).Owned
		},
		Cluster: func() (kubernetes.Interface, corelisters.NodeLister, corelisters.PersistentVolumeLister) {
			core := env.API.Informers().Core().V1()
			return env.Clients.Admin("node"), core.Nodes().Lister(), core.PersistentVolumes().Lister()
		},
	})
	return lifecycle.Service{}, nil
}

func firstClaim(env leaderEnv) <-chan struct{} {
	claims := env.Informers.Core().V1().PersistentVolumeClaims().Informer()
	return lifecycle.FirstObject(claims, func(*corev1.PersistentVolumeClaim) bool { return true })
}

func newResizer(_ context.Context, env leaderEnv) (lifecycle.Service, error) {
	claims := env.Informers.Core().V1().PersistentVolumeClaims()
	resizer := storage.Resizer{Client: env.Clients.Admin("node").CoreV1(), Claims: claims.Lister()}
	return env.loop(resizer.Sync, claims.Informer()).Service("resize claims"), nil
}

func firstBalancer(env leaderEnv) <-chan struct{} {
	services := env.Informers.Core().V1().Services().Informer()
	return lifecycle.FirstObject(services, func(s *corev1.Service) bool { return s.Spec.Type == corev1.ServiceTypeLoadBalancer })
}

func newBalancer(ctx context.Context, env leaderEnv) (lifecycle.Service, error) {
	client, core := env.Clients.Admin("node"), env.Informers.Core().V1()
	balancer := &servicelb.Balancer{
		Client: client.CoreV1(), Services: core.Services().Lister(), Nodes: core.Nodes().Lister(),
		Events: clients.Recorder(ctx, client, config.FeatureServiceLB),
	}
	loop := env.loop(balancer.Sync, core.Services().Informer(), core.Nodes().Informer())
	return loop.Service("give load balancers their addresses", balancer.Check), nil
}

func firstEvicted(env leaderEnv) <-chan struct{} {
	return lifecycle.FirstObject(env.Informers.Core().V1().Pods().Informer(), evicted.IsLeftBehind)
}

func newEvictedCollector(_ context.Context, env leaderEnv) (lifecycle.Service, error) {
	pods := env.Informers.Core().V1().Pods()
	collector := evicted.Collector{Client: env.Clients.Admin("node").CoreV1(), Pods: pods.Lister()}
	return env.loop(collector.Sync, pods.Informer()).Service("delete evicted pods"), nil
}
