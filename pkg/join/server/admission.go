package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"
	"k8s.io/kubernetes/pkg/apis/core"

	"github.com/lite/lite/pkg/join"
	"github.com/lite/lite/pkg/nodes"
)

// PluginName is that of the admission plugin.
const PluginName = "LiteNodeRestriction"

const markPrefix = "lite.internal/"

// selfDescribing are the beginnings of the annotations that a node may write, as they bear only on itself: its free
// ports, the limits of its static WebAssembly pods, and its end of WireGuard.
var selfDescribing = []string{markPrefix + "ports", markPrefix + "wasm-", nodes.WireGuardAnnotation}

// restriction adds to upstream's NodeRestriction, which knows nothing of what lite believes about a Node.
type restriction struct {
	*admission.Handler
	client kubernetes.Interface
}

// NewPlugin is an admission.Factory.
func NewPlugin(io.Reader) (admission.Interface, error) {
	return &restriction{Handler: admission.NewHandler(admission.Create, admission.Update, admission.Delete)}, nil
}

// SetExternalKubeClientSet is called by upstream's initializer.
func (p *restriction) SetExternalKubeClientSet(client kubernetes.Interface) { p.client = client }

// ValidateInitialization is called after that.
func (p *restriction) ValidateInitialization() error {
	if p.client == nil {
		return errors.New("it has no client")
	}
	return nil
}

// Validate also sees the subresources, through which a node can change metadata too.
func (p *restriction) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	if a.GetOperation() == admission.Delete {
		if node, ok := a.GetOldObject().(*core.Node); ok && node.Annotations[join.KeyAnnotation] != "" && !a.IsDryRun() {
			return barTokens(ctx, p.client, node.Name, node.Annotations[join.KeyAnnotation])
		}
		return nil
	}
	if a.GetUserInfo() == nil || !slices.Contains(a.GetUserInfo().GetGroups(), user.NodesGroup) {
		return nil
	}
	var err error
	switch now := a.GetObject().(type) {
	case *core.Pod:
		var before metav1.ObjectMeta
		if old, ok := a.GetOldObject().(*core.Pod); ok {
			before = old.ObjectMeta
		}
		err = checkMarks(before, now.ObjectMeta)
	case *core.Node:
		before, ok := a.GetOldObject().(*core.Node)
		if !ok {
			before = &core.Node{Spec: now.Spec}
		}
		err = checkNode(before, now)
	}
	if err != nil {
		return admission.NewForbidden(a, err)
	}
	return nil
}

func checkNode(before, now *core.Node) error {
	switch {
	case !slices.Equal(before.Finalizers, now.Finalizers):
		return errors.New("a node may not change its finalizers, which would hold up its deletion")
	case !slices.Equal(before.Spec.PodCIDRs, now.Spec.PodCIDRs):
		return errors.New("a node may not change its pods' range")
	}
	return checkMarks(before.ObjectMeta, now.ObjectMeta)
}

func checkMarks(before, now metav1.ObjectMeta) error {
	annotations := slices.DeleteFunc(changedMarks(before.Annotations, now.Annotations), func(key string) bool {
		return slices.ContainsFunc(selfDescribing, func(start string) bool { return strings.HasPrefix(key, start) })
	})
	if changed := slices.Concat(changedMarks(before.Labels, now.Labels), annotations); len(changed) > 0 {
		return fmt.Errorf("only a server may set %s", strings.Join(changed, ", "))
	}
	return nil
}

func changedMarks(before, now map[string]string) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(now))
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool {
		old, had := before[key]
		value, has := now[key]
		return !strings.HasPrefix(key, markPrefix) || had == has && old == value
	})
}
