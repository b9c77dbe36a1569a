// Package cluster is the manifests directory's side of the Kubernetes API: it
// applies and removes objects, watches them, and keeps lite's records.
package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	appsv1 "k8s.io/client-go/kubernetes/typed/apps/v1"
	autoscalingv2 "k8s.io/client-go/kubernetes/typed/autoscaling/v2"
	batchv1 "k8s.io/client-go/kubernetes/typed/batch/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/lite/lite/pkg/controllers/manifests/merge"
	"github.com/lite/lite/pkg/manifest/parse"
)

// FieldManager is the name under which lite owns fields.
const FieldManager = merge.Manager

// queryTimeout bounds the requests that everything else waits for.
const queryTimeout = 10 * time.Second

// Client talks to the API server. It is safe for concurrent use.
type Client struct {
	// metadata leaves the content out of responses, which is all that tracking
	// needs and keeps memory independent of the objects' size.
	metadata    metadata.Interface
	dynamic     dynamic.Interface
	core        corev1.CoreV1Interface
	apps        *appsv1.AppsV1Client
	batch       *batchv1.BatchV1Client
	autoscaling *autoscalingv2.AutoscalingV2Client
}

// New returns a client. The API server's warnings go to log.
func New(config *rest.Config, log *slog.Logger) (*Client, error) {
	config = rest.AddUserAgent(rest.CopyConfig(config), FieldManager)
	config.Timeout = 0
	config.WarningHandlerWithContext = warningLogger{log}
	var (
		c   Client
		err error
	)
	c.metadata, err = metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	c.dynamic, err = dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	c.core, err = corev1.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	// These cannot fail where that one has not.
	c.apps, c.batch, c.autoscaling = appsv1.NewForConfigOrDie(config), batchv1.NewForConfigOrDie(config),
		autoscalingv2.NewForConfigOrDie(config)
	return &c, nil
}

type warningLogger struct{ log *slog.Logger }

func (w warningLogger) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	if ctx.Value(secretRequest{}) == nil {
		w.log.Debug("the API server warns about a manifest", "warning", text)
	}
}

// secretRequest marks the context of a request whose warnings may quote a secret.
type secretRequest struct{}

// Resource is where the API serves a kind.
type Resource struct {
	Group      string `json:"group,omitempty"`
	Version    string `json:"version"`
	Kind       string `json:"kind"`
	Name       string `json:"resource"`
	Namespaced bool   `json:"namespaced,omitempty"`
}

func (r Resource) kind() parse.Kind { return parse.Kind{Group: r.Group, Kind: r.Kind} }

func (r Resource) gvr() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: r.Group, Version: r.Version, Resource: r.Name}
}

func (c *Client) objects(r Resource, namespace string) metadata.ResourceInterface {
	return c.metadata.Resource(r.gvr()).Namespace(namespace)
}

// discover returns the kinds of one group version that can be applied and
// watched. Asking for just that is far cheaper than full discovery, and is not
// held up by an aggregated API that is down.
func (c *Client) discover(ctx context.Context, gv schema.GroupVersion) (map[string]Resource, error) {
	prefix := "/apis"
	if gv.Group == "" {
		prefix = "/api"
	}
	var list metav1.APIResourceList
	err := c.core.RESTClient().Get().AbsPath(prefix, gv.Group, gv.Version).Timeout(queryTimeout).Do(ctx).Into(&list)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("the API %s is unavailable: %w", gv, err)
	}
	kinds := map[string]Resource{}
	for _, r := range list.APIResources {
		if !strings.Contains(r.Name, "/") && slices.Contains(r.Verbs, "patch") && slices.Contains(r.Verbs, "watch") {
			kinds[r.Kind] = Resource{gv.Group, gv.Version, r.Kind, r.Name, r.Namespaced}
		}
	}
	return kinds, nil
}

// find looks for a kind in every version of its group.
func (c *Client) find(ctx context.Context, kind parse.Kind) (Resource, bool, error) {
	group := metav1.APIGroup{Versions: []metav1.GroupVersionForDiscovery{{Version: "v1"}}}
	if kind.Group != "" {
		group.Versions = nil
		err := c.core.RESTClient().Get().AbsPath("/apis", kind.Group).Timeout(queryTimeout).Do(ctx).Into(&group)
		if err != nil && !apierrors.IsNotFound(err) {
			return Resource{}, false, err
		}
	}
	for _, version := range group.Versions {
		kinds, err := c.discover(ctx, schema.GroupVersion{Group: kind.Group, Version: version.Version})
		if r, found := kinds[kind.Kind]; found || err != nil {
			return r, found, err
		}
	}
	return Resource{}, false, nil
}
