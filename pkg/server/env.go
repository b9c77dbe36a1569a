package server

import (
	"context"
	"log/slog"
	"net/netip"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/lite/lite/pkg/clients"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/pkg/pki"
	"github.com/lite/lite/pkg/resync"
	"github.com/lite/lite/pkg/server/apiserver"
)

// serverEnv is what a feature of every server may use. The API server is not built yet, so a feature can add to it.
type serverEnv struct {
	Config  config.Config
	Keys    pki.Files
	API     *apiserver.Server
	Clients clients.Factory
	// Address is that by which other hosts know this server.
	Address func() netip.AddrPort
	// Manifests is the controller that runs in this process, if any.
	Manifests *manifests.Active
	Status    reporter
	Log       *slog.Logger
}

// leaderEnv is what a feature of the leader may use. Its clients and informers end with the term.
type leaderEnv struct {
	Config    config.Config
	Clients   clients.Factory
	Informers informers.SharedInformerFactory
	// CRDs has only their metadata.
	CRDs      cache.SharedIndexInformer
	Manifests *manifests.Active
	Log       *slog.Logger
}

// loop calls sync whenever one of the informers changes.
func (e leaderEnv) loop(sync func(context.Context) error, on ...cache.SharedIndexInformer) resync.Loop {
	return resync.Loop{Sync: sync, Caches: e.Informers, On: on, Log: e.Log}
}
