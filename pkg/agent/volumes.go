//go:build linux

package agent

import (
	"context"
	"errors"
	"net/http"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/clients"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/node/storage"
	"github.com/lite/lite/pkg/status"
)

func newLocalStorage(ctx context.Context, env env) (lifecycle.Service, error) {
	cfg, client, core := env.cfg, env.Clients.Admin("node"), env.Informers.Core().V1()
	claims, stored := core.PersistentVolumeClaims(), core.PersistentVolumes()
	volumes := &storage.Provisioner{
		Dir: cfg.Storage.Path, RootsFile: cfg.DataDir.StorageRoots(), KubeletDir: cfg.DataDir.Node(),
		Retention: cfg.Storage.TrashRetention,
		Node:      storage.Node{Name: env.Name, ID: env.ID, Server: env.Member == nil},
		Client:    client.CoreV1(), Claims: claims.Lister(), Volumes: stored.Lister(),
		Events: clients.Recorder(ctx, client, config.FeatureLocalStorage), Log: env.Log,
		StopPods: func(ctx context.Context, volume string) ([]string, error) {
			if err := channel.Await(ctx, env.Runtime.ready); err != nil {
				return nil, err
			}
			return env.Runtime.client.StopUsersOf(ctx, volume)
		},
	}
	volumes.Registry = storage.APIRegistry{Node: volumes.Node, Client: client}
	if env.Member != nil {
		volumes.Registry = env.Member.Volumes()
	}
	env.Runtime.mounts.admitVolume = volumes.Admit
	check := func(_ context.Context, r *status.Report) []string {
		if !channel.IsClosed(env.Cached) {
			return nil
		}
		problems, warnings := volumes.Report()
		r.Warnings = append(r.Warnings, warnings...)
		return problems
	}
	service := env.loop(volumes.Sync, claims.Informer(), stored.Informer()).Service("make or reclaim a volume", check)
	service.Routes = func(mux *http.ServeMux) { serveVolumes(ctx, mux, volumes, env.Cached) }
	return service, nil
}

func serveVolumes(lifetime context.Context, mux *http.ServeMux, volumes *storage.Provisioner, cached <-chan struct{}) {
	mux.HandleFunc("GET "+storage.ListPath, func(w http.ResponseWriter, _ *http.Request) {
		admin.WriteJSON(w, volumes.List(channel.IsClosed(cached)))
	})
	act := func(path string, do func(ctx context.Context, name string) (string, error)) {
		mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
			done, err := do(r.Context(), r.URL.Query().Get("name"))
			if err != nil {
				http.Error(w, err.Error(), http.StatusConflict)
				return
			}
			// A claim may be waiting for this. If the pass fails, the loop has failed too, and tries again.
			if channel.IsClosed(cached) {
				_ = volumes.Sync(lifetime)
			}
			admin.WriteJSON(w, done)
		})
	}
	act(storage.DiscardPath, func(_ context.Context, name string) (string, error) {
		return volumes.Discard(name, channel.IsClosed(cached))
	})
	act(storage.RestorePath, func(ctx context.Context, name string) (string, error) {
		if !channel.IsClosed(cached) {
			return "", errors.New("the node has not heard from the cluster since it started: try again once a server answers")
		}
		return volumes.Restore(ctx, name)
	})
}
