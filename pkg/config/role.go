package config

import (
	"errors"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/lite/lite/pkg/join"
)

// Role says which of a cluster's components a process runs.
type Role string

// The values of --role.
const (
	RoleAll         Role = "all"
	RoleAPI         Role = "api"
	RoleControllers Role = "controllers"
	RoleAgent       Role = "agent"
)

// ServesAPI reports whether the role has an API server, and so a datastore and the cluster's keys.
func (r Role) ServesAPI() bool { return r == RoleAll || r == RoleAPI }

// controllersPort is kube-controller-manager's.
const controllersPort = 10257

// Election holds the times of leader election.
type Election struct{ LeaseDuration, RenewDeadline, RetryPeriod time.Duration }

// Agent holds the settings of --role=agent.
type Agent struct {
	// Servers have the form host:port.
	Servers []string
	// Token is needed only to join.
	Token join.Token
	// The token may be in TokenFile, or in ConfigFile or one of its drop-ins. The agent erases it there once it has joined.
	TokenFile, ConfigFile string
	// inferred is set if the role follows from these settings, of which the agent may have more as flags.
	inferred bool
}

func (a Agent) isSet() bool { return len(a.Servers) > 0 || !a.Token.IsZero() || a.TokenFile != "" }

// Elects reports whether other processes may want to run the controllers too.
func (c Config) Elects() bool {
	return c.Role == RoleControllers || c.Role == RoleAll && c.Datastore.Shared()
}

// Joinable reports whether agents can reach the API.
func (c Config) Joinable() bool {
	return c.Role.ServesAPI() && !c.BindAddress.IsLoopback() && !c.Envtest.StandIn
}

func roleSettings() []Setting {
	return []Setting{
		scalar("role", "what to run: `ROLE` is all, api, controllers or agent",
			oneOf(RoleAll, RoleAPI, RoleControllers, RoleAgent), func(c *Config) *Role { return &c.Role }),
		scalar("kubeconfig", "`FILE` that leads the role controllers to its API server, as an administrator",
			orEmpty(pathOf[string]()), func(c *Config) *string { return &c.Kubeconfig }),
		commaList("server", "`URL` of a server, for an agent; repeatable",
			serverURL, func(c *Config) *[]string { return &c.Agent.Servers }),
		scalar("token", "`TOKEN` from 'lite token create', with which an agent joins",
			secretly(joinToken), func(c *Config) *join.Token { return &c.Agent.Token }),
		erasable(fileFor("token", func(c *Config) *string { return &c.Agent.TokenFile })),
		scalar("leader-elect-lease-duration", "`DURATION` for which a silent leader keeps the lead",
			period(false), func(c *Config) *time.Duration { return &c.Election.LeaseDuration }),
		scalar("leader-elect-renew-deadline", "`DURATION` for which a leader tries to renew its lease before it stops leading",
			period(false), func(c *Config) *time.Duration { return &c.Election.RenewDeadline }),
		scalar("leader-elect-retry-period", "`DURATION` between tries to take or renew the lease",
			period(false), func(c *Config) *time.Duration { return &c.Election.RetryPeriod }),
	}
}

var serverURL = codec[string]{
	parse: func(s, _ string) (string, error) {
		u, err := url.Parse(s)
		if err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil || strings.Trim(u.RequestURI(), "/") != "" {
			return "", errors.New("is not a URL such as https://192.168.1.10:6443")
		}
		if u.Port() == "" {
			return net.JoinHostPort(u.Hostname(), "443"), nil
		}
		return u.Host, nil
	},
	format: func(hostPort string) string { return "https://" + hostPort },
}

var joinToken = codec[join.Token]{
	parse: func(s, _ string) (join.Token, error) {
		if s == "" {
			return join.Token{}, nil
		}
		return join.ParseToken(s)
	},
	format: join.Token.Text,
}

// completeRole applies the defaults that depend on the role.
func (c *Config) completeRole(given func(name string) bool) {
	c.Local.Declined = c.Node == NodeNone && given("node")
	if c.Role == RoleAgent && !given("node") {
		c.Node = NodeLocal
	}
	if given("https-listen-port") {
		return
	}
	switch c.Role {
	case RoleControllers:
		c.HTTPSListenPort = controllersPort
	case RoleAgent:
		c.HTTPSListenPort = 0
	}
}

func (c Config) validateRole(p *Problems) {
	switch {
	case c.Role == RoleAgent && c.Node != NodeLocal:
		p.Errorf("node: an agent is a local node: leave this out")
	case (c.Role == RoleAPI || c.Role == RoleControllers) && c.Node != NodeNone:
		p.Errorf("node: the role %s has no node: leave this out, and run `lite agent` with another --data-dir and address", c.Role)
	}
	switch {
	case c.Role == RoleControllers && c.Kubeconfig == "":
		p.Errorf("kubeconfig: the role controllers needs one: copy the kubeconfig of its API server")
	case c.Role == RoleControllers && (c.Kubeconfig == c.DataDir.Kubeconfig() || c.Kubeconfig == c.WriteKubeconfig):
		p.Errorf("kubeconfig: lite writes its own to %s: give this role another --data-dir, or move the file", c.Kubeconfig)
	case c.Role != RoleControllers && c.Kubeconfig != "":
		p.Errorf("kubeconfig: is for --role=controllers: to choose where the kubeconfig goes, use --write-kubeconfig")
	}
	switch {
	case c.Role == RoleAgent && len(c.Agent.Servers) == 0 && !c.Agent.inferred:
		p.Errorf("server: an agent needs one: pass --server https://ADDRESS:6443")
	case c.Role != RoleAgent && c.Agent.isSet():
		p.Errorf("server and token are for `lite agent`, or --role=agent: servers find each other through --datastore-endpoint, " +
			"and agents get a token from `lite token create`")
	}
	if !c.Role.ServesAPI() && c.Datastore.Shared() {
		p.Errorf("datastore-endpoint: the role %s has no datastore: leave this out", c.Role)
	}
	// A leader begins to renew one period after its last success, and upstream adds a fifth to that period.
	switch e := c.Election; {
	case e.LeaseDuration.Truncate(time.Second) <= e.RenewDeadline+e.RetryPeriod:
		p.Errorf("leader-elect-lease-duration: with %v, two servers could lead at once: make it whole seconds, "+
			"and longer than renew-deadline and retry-period together", e.LeaseDuration)
	case e.RenewDeadline*5 <= e.RetryPeriod*6:
		p.Errorf("leader-elect-renew-deadline: %v leaves no time for a second try: make it more than 1.2 times retry-period",
			e.RenewDeadline)
	}
}
