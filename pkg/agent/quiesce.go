//go:build linux

package agent

import (
	"context"
	"net/http"
	"os"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/node/host"
	"github.com/lite/lite/pkg/node/quiesce"
	"github.com/lite/lite/pkg/node/storage"
	"github.com/lite/lite/pkg/status"
)

func newQuiescer(_ context.Context, env env) (lifecycle.Service, error) {
	pods := env.Pods
	pods.Client, env.Runtime.router.AdmitPod = env.Clients.Admin("node").CoreV1(), pods.Admit
	service := lifecycle.Service{
		Routes: func(mux *http.ServeMux) {
			mux.HandleFunc("POST "+quiesce.StopPath, func(w http.ResponseWriter, r *http.Request) {
				// A script that loses its session still wants the pods stopped.
				stopped, err := pods.StopAll(context.WithoutCancel(r.Context()))
				if err != nil {
					http.Error(w, "not every pod has stopped: "+err.Error(), http.StatusInternalServerError)
					return
				}
				admin.WriteJSON(w, stopped)
			})
			mux.HandleFunc("POST "+quiesce.StartPath, func(http.ResponseWriter, *http.Request) { pods.StartAll() })
		},
		Health: func(context.Context, *status.Report) []string {
			if pods.Stopped() {
				return []string{"this node's pods were stopped on request: run `lite pods start`"}
			}
			return nil
		},
	}
	if env.Backups != nil {
		core := env.Informers.Core().V1()
		node := &quiesce.Backups{
			Pods: pods, Node: storage.Node{Name: env.Name, ID: env.ID, Server: true}, Marker: host.Quiesced,
			Claims: core.PersistentVolumeClaims().Lister(), Volumes: core.PersistentVolumes().Lister(), Cached: env.Cached,
		}
		env.Backups.SetNode(node)
		if _, err := os.Stat(node.Marker); err == nil {
			service.Run = node.Settle
		}
	}
	return service, nil
}
