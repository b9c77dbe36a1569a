//go:build linux && !core

package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/node/storage"
	"github.com/lite/lite/pkg/status"
)

// prepareVolumes is called before the informers start.
func (n *localNode) prepareVolumes(part *part, client kubernetes.Interface) {
	core := n.cache.Core().V1()
	n.volumes = &storage.Provisioner{
		Dir: n.cfg.Storage.Path, RootsFile: filepath.Join(n.cfg.DataDir.Node(), "storage-directories"), KubeletDir: n.cfg.DataDir.Node(),
		Retention: n.cfg.Storage.TrashRetention,
		Node:      storage.Node{Name: n.node.Name, ID: n.node.ID, Server: n.member == nil},
		Client:    client.CoreV1(), Claims: core.PersistentVolumeClaims().Lister(), Volumes: core.PersistentVolumes().Lister(),
		Events: newRecorder(part.ctx, client, config.PartLocalStorage), Log: n.log,
		StopPods: func(ctx context.Context, volume string) ([]string, error) {
			if err := await(ctx, n.runtimeReady); err != nil {
				return nil, err
			}
			return n.runtime.StopUsersOf(ctx, volume)
		},
	}
	if n.member != nil {
		n.volumes.Registry = n.member.Volumes()
	} else {
		n.volumes.Registry = storage.APIRegistry{Node: n.volumes.Node, Client: client}
	}
}

func (n *localNode) startVolumes(part *part) {
	if !n.cfg.Runs(config.PartLocalStorage) {
		return
	}
	core := n.cache.Core().V1()
	n.resync(part, n.volumes.Sync, core.PersistentVolumeClaims().Informer(), core.PersistentVolumes().Informer())

	n.own.HandleFunc("GET "+storage.ListPath, func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, n.volumes.List(isClosed(n.cached))) })
	act := func(path string, do func(ctx context.Context, name string) (string, error)) {
		n.own.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
			done, err := do(r.Context(), r.URL.Query().Get("name"))
			if err != nil {
				http.Error(w, err.Error(), http.StatusConflict)
				return
			}
			// A claim may be waiting for this. If the pass fails, the loop has failed too, and tries again.
			if isClosed(n.cached) {
				_ = n.volumes.Sync(part.ctx)
			}
			writeJSON(w, done)
		})
	}
	act(storage.DiscardPath, func(_ context.Context, name string) (string, error) {
		return n.volumes.Discard(name, isClosed(n.cached))
	})
	act(storage.RestorePath, func(ctx context.Context, name string) (string, error) {
		if !isClosed(n.cached) {
			return "", errors.New("the node has not heard from the cluster since it started: try again once a server answers")
		}
		return n.volumes.Restore(ctx, name)
	})
}

// admitMount keeps a container off a volume that is stopped, or that a pod which the cluster has forgotten still writes to.
// A restore makes it forget the pods of agents, and so does a forced deletion.
func (n *localNode) admitMount(path string) error {
	isVolume := func(path string) bool {
		return strings.Contains(path, "/kubernetes.io~local-volume/") || strings.Contains(path, "/volume-subpaths/pvc-")
	}
	if !isVolume(path) {
		return nil
	}
	if err := n.volumes.Admit(path); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), cachePatience)
	defer cancel()
	// What cannot be found out stops no pod.
	wanted, _ := os.Stat(path)
	users, _ := n.runtime.UsersOf(ctx, func(other string) bool {
		if !isVolume(other) {
			return false
		}
		used, _ := os.Stat(other)
		return os.SameFile(wanted, used)
	})
	for _, user := range users {
		if strings.Contains(path, user.PodUID) {
			continue
		}
		// A node may read only the pods that are its own.
		pod, err := n.volumes.Client.Pods(user.Namespace).Get(ctx, user.Pod, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || err == nil && string(pod.UID) != user.PodUID {
			return fmt.Errorf("waiting for the deleted pod %s/%s to end, as it still has the volume", user.Namespace, user.Pod)
		}
	}
	return nil
}

func (n *localNode) reportVolumes(r *status.Report) []string {
	problems, warnings := n.volumes.Report()
	r.Warnings = append(r.Warnings, warnings...)
	return problems
}
