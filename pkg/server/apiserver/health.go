package apiserver

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/client-go/rest"
)

// ReadyzCheck is the check lite-NAME of /readyz.
func ReadyzCheck(name string, ready func() bool) healthz.HealthChecker {
	return healthz.NamedCheck("lite-"+name, func(r *http.Request) error {
		// The API server waits for its own /readyz before it publishes its endpoint, and the other parts wait for that.
		if asker, ok := request.UserFrom(r.Context()); ready() || ok && r.TLS == nil && asker.GetName() == user.APIServerUser {
			return nil
		}
		return errors.New("still starting")
	})
}

func (s *Server) get(path string) *rest.Request {
	return s.client.Discovery().RESTClient().Get().AbsPath(path).MaxRetries(0)
}

// WaitUntilHealthy returns once upstream's readiness checks pass and the kubernetes Service has its endpoint.
func (s *Server) WaitUntilHealthy(ctx context.Context) error {
	for _, path := range []string{"/readyz", "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes"} {
		if err := wait.PollUntilContextCancel(ctx, 25*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			return s.get(path).Do(ctx).Error() == nil, nil
		}); err != nil {
			return err
		}
	}
	return nil
}

// Health returns an error that names upstream's readiness checks that fail, if any do.
func (s *Server) Health(ctx context.Context) error { return failingChecks(s.get("/readyz").DoRaw(ctx)) }

// Alive sends a request through every filter. Its answer needs no disk.
func (s *Server) Alive(ctx context.Context) error {
	return failingChecks(s.get("/livez").Param("exclude", "etcd").DoRaw(ctx))
}

func failingChecks(body []byte, err error) error {
	var failing []string
	for line := range strings.Lines(string(body)) {
		if rest, ok := strings.CutPrefix(line, "[-]"); ok {
			name, _, _ := strings.Cut(rest, " ")
			failing = append(failing, name)
		}
	}
	if len(failing) > 0 {
		return fmt.Errorf("failing checks: %s", strings.Join(failing, ", "))
	}
	return err
}
