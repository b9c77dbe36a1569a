//go:build linux && !core

package server

import (
	"context"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apiserver/pkg/authorization/union"

	"github.com/lite/lite/pkg/clients"
	"github.com/lite/lite/pkg/config"
	reporting "github.com/lite/lite/pkg/controllers/ingress"
	"github.com/lite/lite/pkg/ingress"
	"github.com/lite/lite/pkg/lifecycle"
)

func newKeyAccess(_ context.Context, env serverEnv) (lifecycle.Service, error) {
	caches := env.API.Informers()
	env.API.Authorizers = append(env.API.Authorizers, union.NamedAuthorizer{
		AuthorizerName: "lite-ingress", Authorizer: reporting.KeyAccess(ingress.In(caches), caches.Core().V1().Nodes().Lister()),
	})
	return lifecycle.Service{}, nil
}

func firstIngress(env leaderEnv) <-chan struct{} {
	return lifecycle.FirstObject(env.Informers.Networking().V1().Ingresses().Informer(), func(*networkingv1.Ingress) bool { return true })
}

func newIngressReporter(ctx context.Context, env leaderEnv) (lifecycle.Service, error) {
	client, nodes := env.Clients.Admin("node"), env.Informers.Core().V1().Nodes()
	reporter := &reporting.Reporter{
		Cluster: ingress.In(env.Informers), Nodes: nodes.Lister(), Client: client.NetworkingV1(),
		Events: clients.Recorder(ctx, client, config.FeatureIngress),
	}
	loop := env.loop(reporter.Sync, append(ingress.Informers(env.Informers), nodes.Informer())...)
	return loop.Service("give Ingresses their addresses", reporter.Check), nil
}
