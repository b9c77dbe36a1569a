// Package clients gives lite's own code its clients of the API, wherever that is.
package clients

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/version"
)

// WebhookTimeout bounds a write of the start's that a webhook with no backend may hold up.
const WebhookTimeout = 5 * time.Second

// Factory makes clients.
type Factory struct {
	// For returns a new configuration for a user. An agent's has the node's identity, whoever is asked for.
	For  func(user string, groups ...string) *rest.Config
	Rate config.Rate
}

// AdminConfig acts for the administrator. Audit logs show the user lite:NAME.
func (f Factory) AdminConfig(name string) *rest.Config {
	c := f.For("lite:"+name, user.SystemPrivilegedGroup)
	c.QPS, c.Burst, c.UserAgent = f.Rate.QPS, f.Rate.Burst, "lite-"+name+"/"+version.Lite()
	return c
}

// Admin is a client with AdminConfig.
func (f Factory) Admin(name string) kubernetes.Interface {
	return kubernetes.NewForConfigOrDie(f.AdminConfig(name))
}

// Recorder writes a feature's events until ctx ends.
func Recorder(ctx context.Context, client kubernetes.Interface, feature config.Feature) record.EventRecorder {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&typed.EventSinkImpl{Interface: client.CoreV1().Events("")})
	return broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "lite-" + string(feature)})
}
