// Package remote is the API server of the role controllers, which is another process.
package remote

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httputil"
	"os"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/status"
	"github.com/lite/lite/pkg/version"
)

const (
	// Patience bounds the wait for a healthy server.
	Patience   = 5 * time.Minute
	askEvery   = 500 * time.Millisecond
	askTimeout = 3 * time.Second
)

// API is an API server, and an administrator's access to it.
type API struct {
	file   string
	config *rest.Config
	client kubernetes.Interface
	proxy  http.Handler
}

// Load reads a kubeconfig, and asks no server.
func Load(file string) (*API, error) {
	c, err := clientcmd.BuildConfigFromFlags("", file)
	if err == nil && c.CAFile != "" {
		// Upstream publishes this to every namespace, and looks for it only here.
		c.CAData, err = os.ReadFile(c.CAFile)
		c.CAFile = ""
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use %s: %w", file, err)
	}
	c.QPS, c.WarningHandler = -1, rest.NoWarnings{}
	client, err := kubernetes.NewForConfig(c)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s: %w", file, err)
	}
	proxy, err := newProxy(c)
	return &API{file, c, client, proxy}, err
}

// URL is the server's.
func (a *API) URL() string { return a.config.Host }

// ClientConfig impersonates a user, so that each controller has only its own role.
func (a *API) ClientConfig(user string, groups ...string) *rest.Config {
	c := rest.CopyConfig(a.config)
	c.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: groups}
	return c
}

func (a *API) get(ctx context.Context, path string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return a.client.Discovery().RESTClient().Get().AbsPath(path).MaxRetries(0).DoRaw(ctx)
}

// Health is nil while the server is ready.
func (a *API) Health(ctx context.Context) error {
	if _, err := a.get(ctx, "/readyz"); err != nil {
		return fmt.Errorf("the API server at %s is not ready: %.200s: check it, and %s", a.URL(), err.Error(), a.file)
	}
	return nil
}

// Await returns once the server is ready and suitable, and tells waiting why it is not yet.
func (a *API) Await(ctx context.Context, waiting func(error)) error {
	var problems config.Problems
	var cause error
	if err := wait.PollUntilContextTimeout(ctx, askEvery, Patience, true, func(asking context.Context) (bool, error) {
		err := a.Health(asking)
		if err == nil {
			problems = config.Problems{}
			err = a.check(asking, &problems)
		}
		if err != nil && asking.Err() == nil {
			cause = err
			waiting(err)
		}
		return err == nil, nil
	}); err != nil {
		return fmt.Errorf("gave up after %v: %w", Patience, cause)
	}
	return problems.Err()
}

func (a *API) check(ctx context.Context, problems *config.Problems) error {
	ctx, cancel := context.WithTimeout(ctx, 2*askTimeout)
	defer cancel()
	info, err := a.client.Discovery().ServerVersionWithContext(ctx)
	if err != nil {
		return err
	}
	if own := utilversion.MustParseGeneric(version.Kubernetes); !supports(own, info.GitVersion) {
		problems.Errorf("kubeconfig: %s runs Kubernetes %s, and these controllers need %d.%d or %[3]d.%[5]d: "+
			"use a lite of that server's version", a.URL(), info.GitVersion, own.Major(), own.Minor(), own.Minor()+1)
	}
	everything := &authorizationv1.ResourceAttributes{Verb: "*", Group: "*", Resource: "*"}
	review, err := a.client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx,
		&authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: everything},
		}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	if !review.Status.Allowed {
		problems.Errorf("kubeconfig: the user in %s is no administrator, which the manifests need: bind cluster-admin to it", a.file)
	}
	// Only lite has this path.
	var report status.Report
	if text, err := a.get(ctx, status.Path); err == nil && json.Unmarshal(text, &report) == nil &&
		report.Role == string(config.RoleAll) && report.Election == nil {
		problems.Errorf("kubeconfig: the lite at %s runs the controllers itself, and holds no election: start it with --role=api", a.URL())
	}
	return nil
}

// supports is upstream's skew policy: controllers may be one minor version older than the API, and no newer.
func supports(own *utilversion.Version, server string) bool {
	theirs, err := utilversion.ParseGeneric(server)
	return err == nil && theirs.Major() == own.Major() && (theirs.Minor() == own.Minor() || theirs.Minor() == own.Minor()+1)
}

// Proxy passes requests on as the administrator.
func (a *API) Proxy() http.Handler { return a.proxy }

func newProxy(c *rest.Config) (http.Handler, error) {
	target, _, err := rest.DefaultServerUrlFor(c)
	if err != nil {
		return nil, err
	}
	// Only HTTP/1.1 can be upgraded, as for exec.
	c = rest.CopyConfig(c)
	c.NextProtos = []string{"http/1.1"}
	transport, err := rest.TransportFor(c)
	return &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) },
	}, err
}
