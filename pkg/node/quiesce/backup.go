package quiesce

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/utils/exec"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/node/storage"
	"github.com/lite/lite/pkg/wellknown"
)

const (
	// annotationBackup is skip on a claim, or stop on a pod.
	annotationBackup = "lite.internal/backup"
	// The hooks are commands for sh, or JSON lists for a container that has none.
	annotationPre, annotationPost = "lite.internal/pre-backup", "lite.internal/post-backup"
	annotationContainer           = "lite.internal/backup-container"

	hookTimeout = 10 * time.Minute
	// longestQuiet keeps a slow link from keeping a database locked.
	longestQuiet = 15 * time.Minute
	listTimeout  = 10 * time.Second
)

// Backups is the backup.Node of a node.
type Backups struct {
	*Pods
	Node    storage.Node
	Claims  corelisters.PersistentVolumeClaimLister
	Volumes corelisters.PersistentVolumeLister
	// Cached is closed when those two know the cluster.
	Cached <-chan struct{}
	// Marker exists while a hook is owed, and need not outlast a reboot.
	Marker string

	quiet sync.Mutex
}

// Ready reports whether the caches are filled, and the kubelet has heard of the pods that run.
func (b *Backups) Ready(ctx context.Context) bool {
	running, err := b.Kubelet.Running(ctx)
	return channel.IsClosed(b.Cached) && err == nil &&
		(len(running) == 0 || slices.ContainsFunc(running, func(pod *corev1.Pod) bool { return len(pod.Spec.Containers) > 0 }))
}

// Missing lists the claims whose directories are not there.
func (b *Backups) Missing() []string {
	all, _ := b.Volumes.List(labels.Everything()) // a cache's cannot fail
	return b.Node.MissingClaims(all)
}

// Skipped lists the claims that ask to be left out.
func (b *Backups) Skipped() (claims []string) {
	all, _ := b.Claims.List(labels.Everything()) // a cache's cannot fail
	for _, claim := range all {
		if claim.Annotations[annotationBackup] == "skip" {
			claims = append(claims, wellknown.ClaimLabel(claim.Namespace, claim.Name))
		}
	}
	return claims
}

func (b *Backups) asking(ctx context.Context) ([]*corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	pods, err := b.Kubelet.Running(ctx)
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
		return !wantsStop(pod) && pod.Annotations[annotationPre]+pod.Annotations[annotationPost] == "" || len(claimsOf(pod)) == 0
	}), err
}

// wantsStop is false for a pod that a stop would end as failed, or as done with its work half done.
func wantsStop(pod *corev1.Pod) bool {
	return pod.Annotations[annotationBackup] == "stop" && pod.Spec.RestartPolicy == corev1.RestartPolicyAlways
}

func claimsOf(pod *corev1.Pod) (claims []string) {
	for _, v := range pod.Spec.Volumes {
		if v.PersistentVolumeClaim != nil {
			claims = append(claims, wellknown.ClaimLabel(pod.Namespace, v.PersistentVolumeClaim.ClaimName))
		}
	}
	return claims
}

// Quiet lists the claims whose pods ask to be quiesced.
func (b *Backups) Quiet() (claims []string) {
	pods, _ := b.asking(context.Background()) // the backup then tells if such a volume changes
	for _, pod := range pods {
		claims = append(claims, claimsOf(pod)...)
	}
	return claims
}

// Quiesce runs the pods' first hooks, and stops those that ask for it.
func (b *Backups) Quiesce(ctx context.Context) (dumped []string, resume func() error) {
	b.quiet.Lock()
	pods, err := b.asking(ctx)
	for _, pod := range pods {
		if pod.Annotations[annotationPre] != "" {
			dumped = append(dumped, claimsOf(pod)...)
		}
	}
	err = errors.Join(err, os.WriteFile(b.Marker, nil, 0o600), each(pods, func(pod *corev1.Pod) error {
		err := b.hook(ctx, pod, annotationPre)
		if wantsStop(pod) {
			b.hold(pod.UID)
			err = errors.Join(err, b.stop(ctx, pod, b.Grace))
		}
		return err
	}))
	end := sync.OnceValue(func() error {
		defer b.quiet.Unlock() // also at the limit, so that a slow link holds up no backup on the device
		return b.resume(pods)
	})
	limit := time.AfterFunc(longestQuiet, func() { _ = end() })
	return dumped, func() error {
		if !limit.Stop() {
			err = errors.Join(err, fmt.Errorf("the pods were resumed after %v, before their volumes had been copied", longestQuiet))
		}
		return errors.Join(err, end())
	}
}

// resume comes also after a backup that was cancelled.
func (b *Backups) resume(pods []*corev1.Pod) error {
	return errors.Join(each(pods, func(pod *corev1.Pod) error {
		if b.release(pod.UID); wantsStop(pod) {
			return nil
		}
		return b.hook(context.Background(), pod, annotationPost)
	}), hostfs.Remove(b.Marker))
}

// Settle runs the hooks that a lite which ended during a backup has left owing.
func (b *Backups) Settle(ctx context.Context) error {
	return wait.PollUntilContextCancel(ctx, 2*time.Second, false, func(ctx context.Context) (bool, error) {
		b.quiet.Lock()
		defer b.quiet.Unlock()
		if !b.Ready(ctx) {
			return false, nil
		}
		pods, err := b.asking(ctx)
		if err := errors.Join(err, b.resume(pods)); err != nil {
			b.Log.Warn("cannot resume the pods of a backup that was interrupted", "err", err)
		}
		return true, nil
	})
}

func (b *Backups) hook(ctx context.Context, pod *corev1.Pod, annotation string) error {
	text := strings.TrimSpace(pod.Annotations[annotation])
	if text == "" {
		return nil
	}
	var command []string
	// A shell's command may start with a bracket too.
	if json.Unmarshal([]byte(text), &command) != nil || len(command) == 0 {
		command = []string{"sh", "-c", text}
	}
	ctx, cancel := context.WithTimeout(ctx, hookTimeout)
	defer cancel()
	output, err := b.Kubelet.Exec(ctx, pod, cmp.Or(pod.Annotations[annotationContainer], pod.Spec.Containers[0].Name), command)
	// Upstream's own error quotes the command, which may hold a password.
	if exit, ok := errors.AsType[exec.CodeExitError](err); ok {
		const longest = 200
		return fmt.Errorf("%s exited with %d: %q", annotation, exit.Code, output[max(0, len(output)-longest):])
	} else if err != nil {
		return fmt.Errorf("%s: %w", annotation, err)
	}
	return nil
}
