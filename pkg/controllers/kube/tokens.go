package kube

import (
	"context"
	"os"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/keyutil"
	"k8s.io/klog/v2"
	accountcontroller "k8s.io/kubernetes/pkg/controller/serviceaccount"
	"k8s.io/kubernetes/pkg/serviceaccount"
)

// newTokenController fills service account token Secrets. Upstream's
// constructor for it is private. As there, it has no role of its own and acts
// as the controller manager.
func (m *Manager) newTokenController(ctx context.Context) (runFunc, error) {
	settings := m.context.ComponentConfig.SAController
	if settings.ServiceAccountKeyFile == "" {
		return nil, nil
	}
	key, err := keyutil.PrivateKeyFromFile(settings.ServiceAccountKeyFile)
	if err != nil {
		return nil, err
	}
	options := accountcontroller.TokensControllerOptions{}
	options.TokenGenerator, err = serviceaccount.JWTTokenGenerator(serviceaccount.LegacyIssuer, key)
	if err != nil {
		return nil, err
	}
	options.RootCA = m.root.CAData
	if settings.RootCAFile != "" {
		options.RootCA, err = os.ReadFile(settings.RootCAFile)
		if err != nil {
			return nil, err
		}
	}
	clientConfig := rest.CopyConfig(m.root)
	clientConfig.QPS, clientConfig.Burst = m.rate.QPS, m.rate.Burst
	client, err := kubernetes.NewForConfig(clientConfig)
	if err != nil {
		return nil, err
	}
	core := m.Informers().Core().V1()
	tokens, err := accountcontroller.NewTokensController(klog.FromContext(ctx), core.ServiceAccounts(), core.Secrets(), client, options)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) { tokens.Run(ctx, int(settings.ConcurrentSATokenSyncs)) }, nil
}
