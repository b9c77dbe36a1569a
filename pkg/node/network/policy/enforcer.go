//go:build linux

package policy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/node/network"
)

const (
	askTimeout = 15 * time.Second
	retryAfter = time.Second
	// mendAfter lets the transaction that has woken the mender end.
	mendAfter = 20 * time.Millisecond
)

// Enforcer keeps one node's rules up to date. They stay in force when it ends.
type Enforcer struct {
	Network network.Network
	// Ask is a Source's Get for this node, or Remote.
	Ask func(context.Context, Query) (Answer, error)
	// Kept, if set, is a file that has the last rules, for a boot with no server.
	Kept string
	Log  *slog.Logger

	// refreshing keeps an earlier answer from overtaking a later one.
	refreshing sync.Mutex

	mu         sync.Mutex
	lifetime   context.Context
	version    string // of the Filter in force
	unasked    error
	unwritten  error
	endWait    func() // for a version that is no longer in force
	endMending func()
}

// Run follows the cluster until ctx ends.
func (e *Enforcer) Run(ctx context.Context) error {
	e.mu.Lock()
	e.lifetime = ctx
	e.recall()
	// The last run's rules need looking after, even if no server answers.
	if stored, err := e.Network.Filter(); err == nil {
		e.mendWhile(len(stored.Namespaces) > 0)
	}
	e.mu.Unlock()
	for ctx.Err() == nil {
		if unasked, unwritten := e.refresh(ctx, Query{}); unwritten != nil {
			e.Log.Error("cannot enforce NetworkPolicy", "err", unwritten)
			channel.Sleep(ctx, 5*retryAfter)
		} else if unasked != nil || e.awaitChange(ctx) != nil {
			channel.Sleep(ctx, retryAfter)
		}
	}
	return nil
}

// recall puts the rules from before a boot in force.
func (e *Enforcer) recall() {
	var kept network.Filter
	data, _ := os.ReadFile(e.Kept) // with none, pods wait for a server
	if _, err := e.Network.Filter(); err != nil && json.Unmarshal(data, &kept) == nil {
		e.unwritten = e.Network.SetFilter(kept)
	}
}

func (e *Enforcer) keep(filter network.Filter) {
	if e.Kept == "" {
		return
	}
	if err := errors.Join(atomicfile.MkdirAll(filepath.Dir(e.Kept), 0o700), atomicfile.WriteJSON(e.Kept, filter)); err != nil {
		// Older rules may allow what these do not.
		e.Log.Warn("cannot keep the rules of NetworkPolicy for a boot with no server", "err", errors.Join(err, hostfs.Remove(e.Kept)))
	}
}

func (e *Enforcer) awaitChange(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	e.mu.Lock()
	known := e.version
	e.endWait = cancel
	e.mu.Unlock()
	if _, err := e.Ask(ctx, Query{Known: known}); ctx.Err() == nil {
		return err
	}
	return nil
}

func (e *Enforcer) refresh(ctx context.Context, q Query) (unasked, unwritten error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	e.refreshing.Lock()
	defer e.refreshing.Unlock()
	answer, err := e.Ask(ctx, q)
	e.mu.Lock()
	defer e.mu.Unlock()
	if q.Pod == "" || err == nil {
		e.unasked = err
	}
	if err != nil || answer.Version == e.version {
		return err, nil
	}
	began, governed := time.Now(), answer.Filter.Namespaces
	before, _ := e.Network.Filter() // none after a boot
	e.version, e.unwritten = "", e.Network.SetFilter(answer.Filter)
	e.keep(answer.Filter)
	if e.endWait != nil {
		e.endWait()
	}
	if e.unwritten != nil {
		return nil, e.unwritten
	}
	e.version = answer.Version
	e.mendWhile(len(governed) > 0)
	e.Log.Debug("wrote the rules of NetworkPolicy", "rules", len(answer.Filter.Rules), "in", time.Since(began))
	if len(before.Namespaces) == 0 && len(governed) > 0 {
		e.Log.Info("enforcing NetworkPolicy, including any that an earlier lite ignored: to turn that off, pass --disable=network-policy",
			"namespaces", strings.Join(governed, ","))
	}
	return nil, nil
}

// mendWhile has the rules put back as soon as another program removes them. It needs mu.
func (e *Enforcer) mendWhile(needed bool) {
	if !needed && e.endMending != nil {
		e.endMending()
		e.endMending = nil
	}
	if !needed || e.endMending != nil || e.lifetime == nil {
		return
	}
	ctx, cancel := context.WithCancel(e.lifetime)
	e.endMending = cancel
	changed := make(chan struct{}, 1)
	if err := network.WatchRules(ctx, func() { channel.Signal(changed) }); err != nil {
		e.Log.Warn("cannot watch the firewall, so the rules of NetworkPolicy may take some seconds to come back after a flush", "err", err)
	}
	go func() {
		for channel.Await(ctx, changed) == nil && channel.Sleep(ctx, mendAfter) {
			e.mend()
		}
	}()
}

func (e *Enforcer) mend() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.endMending == nil || e.Network.FilterIntact() {
		return
	}
	stored, err := e.Network.Filter()
	if err == nil {
		e.Log.Warn("another program has removed or replaced the rules of NetworkPolicy: putting them back")
		err = e.Network.SetFilter(stored)
	}
	e.unwritten = err
	if err != nil && e.endWait != nil {
		e.version = "" // so Run tries again
		e.endWait()
	}
}

// BeforePod makes sure that the CNI plugin will find the pod's policies.
func (e *Enforcer) BeforePod(ctx context.Context, pod *runtimeapi.PodSandboxConfig) error {
	if pod.GetLinux().GetSecurityContext().GetNamespaceOptions().GetNetwork() == runtimeapi.NamespaceMode_NODE {
		return nil
	}
	meta := pod.GetMetadata()
	unasked, unwritten := e.refresh(ctx, Query{Namespace: meta.GetNamespace(), Pod: meta.GetUid()})
	_, unknown := e.Network.Filter()
	// With no server, a node restarts its pods and runs its static ones under the policies that it last heard of.
	independent := meta.GetAttempt() > 0 || pod.GetAnnotations()["kubernetes.io/config.source"] != "api"
	if unasked != nil && (unknown != nil || !independent && !e.Network.Reserved()[meta.GetUid()].IsValid()) {
		return fmt.Errorf("cannot get the pod's network policies: %w", unasked)
	}
	// The plugin writes the rules again, and refuses the pod if it needs them.
	if _, isRefusal := errors.AsType[network.RefusedError](unwritten); isRefusal {
		return nil
	}
	return unwritten
}

// Problems lists why the rules may not be those of the cluster.
func (e *Enforcer) Problems() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch err := cmp.Or(e.unwritten, e.unasked); {
	case e.unwritten != nil:
		return []string{fmt.Sprintf("NetworkPolicy is not enforced as written, and pods that need it do not start: %v; "+
			"to run without it, pass --disable=network-policy", err)}
	case err != nil:
		return []string{fmt.Sprintf("the last known network policies hold, and new pods wait, as the current ones cannot be had: %v", err)}
	}
	return nil
}
