package apiserver

import (
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	"k8s.io/apiserver/pkg/authentication/request/union"
	"k8s.io/apiserver/pkg/authentication/user"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"

	"github.com/lite/lite/pkg/config"
	joinserver "github.com/lite/lite/pkg/join/server"
	"github.com/lite/lite/pkg/upstream"
)

var anonymousPaths = []string{"/healthz", "/livez", "/readyz", "/version", "/version/"}

func (s *Server) applyAuthentication(o options.CompletedOptions, cfg config.Config, c *genericapiserver.Config) error {
	err := o.Authentication.ApplyTo(wait.ContextForChannel(c.DrainedNotify()), &c.Authentication, c.SecureServing,
		c.EgressSelector, c.OpenAPIConfig, c.OpenAPIV3Config, s.client, s.informers, c.APIServerID)
	if err != nil {
		return err
	}
	chosen := upstream.Has(cfg.APIServerArgs, "anonymous-auth")
	if o.Authentication.AuthenticationConfigFile != "" {
		file, err := o.Authentication.ToAuthenticationConfig()
		if err != nil {
			return err
		}
		chosen = chosen || file.AuthenticationConfig.Anonymous != nil
	}
	external := c.Authentication.Authenticator

	if !chosen {
		external = limitAnonymous(external)
	}
	// An agent that has joined stays subject to this, whatever the build or the settings are later.
	nodes := s.informers.Core().V1().Nodes()
	external = joinserver.WhileRegistered(external, nodes.Lister(), nodes.Informer().HasSynced)
	internal := bearertoken.New(authenticator.WrapAudienceAgnosticToken(c.Authentication.APIAudiences, s.loopback))
	c.Authentication.Authenticator = union.New(internal, external)
	return nil
}

// limitAnonymous keeps anonymous users out even if a role is bound to them by
// mistake. Upstream offers this only in authentication-config, which would rule
// out the oidc-* flags.
func limitAnonymous(next authenticator.Request) authenticator.Request {
	return authenticator.RequestFunc(func(req *http.Request) (*authenticator.Response, bool, error) {
		response, ok, err := next.AuthenticateRequest(req)
		if ok && response.User.GetName() == user.Anonymous && (req.URL == nil || !slices.Contains(anonymousPaths, req.URL.Path)) {
			return nil, false, nil
		}
		return response, ok, err
	})
}
