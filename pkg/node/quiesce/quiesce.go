// Package quiesce stops pods for a while without deleting them: all of them for a shutdown, and some for a backup.
// It holds their new containers back at the runtime, so the cluster sees pods that are not ready, and none that has failed.
package quiesce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/lite/lite/pkg/channel"
)

// A running node stops its pods, and lets them start again, at these paths.
const (
	StopPath  = "/lite/pods/stop"
	StartPath = "/lite/pods/start"
)

const (
	// critical is the lowest priority of system-cluster-critical and system-node-critical.
	critical = 2_000_000_000
	// Overtime is what a stop may take beyond the grace period: for the kills, and for telling the cluster.
	Overtime = 15 * time.Second
	tellTime = 3 * time.Second
)

// Kubelet is kubelet.Handle.
type Kubelet interface {
	Running(context.Context) ([]*corev1.Pod, error)
	Stop(ctx context.Context, pod *corev1.Pod, grace time.Duration) error
	Exec(ctx context.Context, pod *corev1.Pod, container string, command []string) ([]byte, error)
}

// Pods are those of this node.
type Pods struct {
	Kubelet Kubelet
	Client  typed.PodsGetter
	// Grace is the most that they get, all in all.
	Grace time.Duration
	Log   *slog.Logger

	mu sync.Mutex
	// holds has a channel for each pod that is held back, which is closed on its release. That of "" holds all.
	holds map[types.UID]chan struct{}
}

func (p *Pods) hold(uid types.UID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.holds == nil {
		p.holds = map[types.UID]chan struct{}{}
	}
	if p.holds[uid] == nil {
		p.holds[uid] = make(chan struct{})
	}
}

func (p *Pods) release(uid types.UID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if released := p.holds[uid]; released != nil {
		close(released)
		delete(p.holds, uid)
	}
}

func (p *Pods) holding(uid types.UID) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	return cmp.Or(p.holds[""], p.holds[uid])
}

// Admit waits until a pod may get a sandbox or a container. A refusal would make the kubelet back off.
func (p *Pods) Admit(ctx context.Context, uid string) error {
	for released := p.holding(types.UID(uid)); released != nil; released = p.holding(types.UID(uid)) {
		if channel.Await(ctx, released) != nil {
			return errors.New("lite has stopped this pod for now: see `lite status`")
		}
	}
	return nil
}

// Stopped reports whether StopAll is in force.
func (p *Pods) Stopped() bool { return p.holding("") != nil }

// StartAll ends StopAll, as does a restart of lite.
func (p *Pods) StartAll() { p.release("") }

// StopAll returns how many pods it has stopped, once what they wrote is on disk. The critical ones go last, as others may need them.
func (p *Pods) StopAll(ctx context.Context) (stopped int, err error) {
	p.hold("")
	deadline := time.Now().Add(p.Grace)
	ctx, cancel := context.WithDeadline(ctx, deadline.Add(Overtime))
	defer cancel()
	defer unix.Sync()
	seen := map[types.UID]bool{}
	// A pod that was being started comes up in a later round.
	for {
		pods, err := p.Kubelet.Running(ctx)
		if err != nil || len(pods) == 0 {
			return len(seen), err
		}
		until := deadline
		if ordinary := slices.DeleteFunc(slices.Clone(pods), isCritical); len(ordinary) > 0 && len(ordinary) < len(pods) {
			pods, until = ordinary, deadline.Add(-p.Grace/4)
		}
		for _, pod := range pods {
			seen[pod.UID] = true
		}
		if err := each(pods, func(pod *corev1.Pod) error { return p.stopForGood(ctx, pod, time.Until(until)) }); err != nil {
			p.Log.Warn("cannot stop a pod yet", "err", err)
			channel.Sleep(ctx, time.Second)
		}
	}
}

func isCritical(pod *corev1.Pod) bool {
	return pod.Spec.Priority != nil && *pod.Spec.Priority >= critical
}

func (p *Pods) stop(ctx context.Context, pod *corev1.Pod, longest time.Duration) error {
	if own := pod.Spec.TerminationGracePeriodSeconds; own != nil {
		longest = min(longest, time.Duration(*own)*time.Second)
	}
	return p.Kubelet.Stop(ctx, pod, max(0, longest))
}

// stopForGood deletes a pod that would never start again, if a controller makes another.
func (p *Pods) stopForGood(ctx context.Context, pod *corev1.Pod, longest time.Duration) error {
	err := p.stop(ctx, pod, longest)
	if err != nil || pod.Spec.RestartPolicy != corev1.RestartPolicyNever || metav1.GetControllerOf(pod) == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, tellTime)
	defer cancel()
	options := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
	if err := p.Client.Pods(pod.Namespace).Delete(ctx, pod.Name, options); err != nil {
		p.Log.Warn("cannot delete a pod that does not restart", "pod", pod.Namespace+"/"+pod.Name, "err", err)
	}
	return nil
}

// each works on all of them at once.
func each(pods []*corev1.Pod, work func(*corev1.Pod) error) error {
	var working sync.WaitGroup
	errs := make([]error, len(pods))
	for i, pod := range pods {
		working.Go(func() {
			if err := work(pod); err != nil {
				errs[i] = fmt.Errorf("pod %s/%s: %w", pod.Namespace, pod.Name, err)
			}
		})
	}
	working.Wait()
	return errors.Join(errs...)
}
