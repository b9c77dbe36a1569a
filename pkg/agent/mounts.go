//go:build linux

package agent

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/lite/lite/pkg/node/runtime/cri"
)

// mountTimeout bounds the questions about one mount.
const mountTimeout = 5 * time.Second

// mountGuard keeps a container off a volume that is stopped, or that a pod which the cluster has forgotten still writes to.
// A restore makes it forget the pods of agents, and so does a forced deletion.
type mountGuard struct {
	runtime *cri.Client
	pods    typed.PodsGetter
	// admitVolume, if set, refuses a volume that is stopped.
	admitVolume func(path string) error
}

func (g *mountGuard) admit(path string) error {
	isVolume := func(path string) bool {
		return strings.Contains(path, "/kubernetes.io~local-volume/") || strings.Contains(path, "/volume-subpaths/pvc-")
	}
	if !isVolume(path) {
		return nil
	}
	if g.admitVolume != nil {
		if err := g.admitVolume(path); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), mountTimeout)
	defer cancel()
	// What cannot be found out stops no pod.
	wanted, _ := os.Stat(path)
	users, _ := g.runtime.UsersOf(ctx, func(other string) bool {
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
		pod, err := g.pods.Pods(user.Namespace).Get(ctx, user.Pod, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || err == nil && string(pod.UID) != user.PodUID {
			return fmt.Errorf("waiting for the deleted pod %s/%s to end, as it still has the volume", user.Namespace, user.Pod)
		}
	}
	return nil
}
