// Package client is an agent's side of package join: it gets and renews the
// node's certificates, and connects its clients to a server that works.
package client

import (
	"cmp"
	"context"
	"crypto"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/join"
	"github.com/lite/lite/pkg/pki"
	"github.com/lite/lite/pkg/status"
)

const (
	// keepEvery bounds how long a new address, or a jump of the clock, goes unanswered.
	keepEvery = 5 * time.Second
	// startPatience bounds the wait for news at a start that can do without.
	startPatience = 5 * time.Second
	joinEvery     = time.Second
	// tokenLag is how long a server may take to hear of a token that another has just made.
	tokenLag = 3 * time.Second
	// ageEvery is the least time between renewals for age. To a clock that is years ahead of the server's, a new certificate is old.
	ageEvery = time.Hour
)

// Options configure a Member.
type Options struct {
	config.Agent
	// Dir holds its key and certificates. The kubelet's are named as by pki.In.
	Dir  string
	Name string
	// Describe fills in the node's address, labels and the like, as of now.
	Describe func(*join.Request)
	Log      *slog.Logger
}

// Member is an agent's standing in its cluster.
type Member struct {
	Options
	files   pki.Files
	key     crypto.Signer
	id      string
	servers *servers
	client  *http.Client
	running join.Cluster // the settings that the node was started with
	writing sync.Mutex

	mu          sync.Mutex
	unreachable error // the last request got no answer
	unknown     bool  // or the answer that no such node exists
	failure     error // of the last renewal
	warnings    []string
	granted     time.Time  // the last certificates
	grantedFor  netip.Addr // which they lack if it is also that of a host on another site
}

// Open loads or makes the node's key. It asks no server.
func Open(o Options) (m *Member, err error) {
	m = &Member{Options: o, files: pki.In(o.Dir)}
	if err := atomicfile.MkdirAll(o.Dir, 0o700); err != nil {
		return nil, err
	}
	m.key, err = pki.OwnKey(m.keyFile())
	if err != nil {
		return nil, err
	}
	public, err := x509.MarshalPKIXPublicKey(m.key.Public())
	if err != nil {
		return nil, err
	}
	r, err := m.readRecord()
	if err != nil {
		return nil, err
	}
	m.id, m.servers = join.NodeID(pki.KeyHash(public)), newServers(o.Servers, r.Servers)
	m.client = &http.Client{Transport: observer{m, m.servers.transport(m.certified)}}
	return m, nil
}

// ID is the node's, which follows from its key.
func (m *Member) ID() string { return m.id }

// Join returns the cluster's settings. Only an agent that has not joined
// under this name waits for a server, and tells waiting why.
func (m *Member) Join(ctx context.Context, waiting func(error)) (join.Cluster, error) {
	r, err := m.readRecord()
	switch {
	case err != nil:
	case r.Name == m.Name:
		brief, cancel := context.WithTimeout(ctx, startPatience)
		defer cancel()
		m.keep(brief, true)
	case !m.Token.IsZero():
		err = m.joinFirst(ctx, waiting)
	case r.Name == "" && m.TokenFile != "":
		err = config.Errorf("token-file: %s is missing or empty: write into it what `lite token create` prints on a server", m.TokenFile)
	case r.Name == "":
		err = config.Errorf("token: the agent needs one to join: run `lite token create` on a server")
	default:
		err = config.Errorf("node-name: the agent has joined as %s: to rename it, pass a --token-file too", r.Name)
	}
	if err == nil {
		r, err = m.readRecord()
	}
	m.running = r.Cluster
	return r.Cluster, err
}

func (m *Member) joinFirst(ctx context.Context, waiting func(error)) error {
	var refused time.Time
	return wait.PollUntilContextCancel(ctx, joinEvery, true, func(ctx context.Context) (bool, error) {
		err := m.joinOnce(ctx)
		switch code := codeOf(err); {
		case err == nil || errors.Is(err, errOtherCluster):
			return true, err
		case code == http.StatusUnauthorized && refused.IsZero():
			refused = time.Now()
		case code == http.StatusUnauthorized && time.Since(refused) < tokenLag:
		case code/100 == 4 && code != http.StatusTooManyRequests:
			return true, config.Errorf("cannot join: %v", err)
		default:
			waiting(err)
		}
		return false, nil
	})
}

func (m *Member) joinOnce(ctx context.Context) error {
	transport := m.servers.transport(func() (*tls.Config, error) { return pinned(m.Token.Pin), nil })
	defer transport.CloseIdleConnections()
	client := &http.Client{Transport: transport}
	// A server that is starting refuses what it will later allow. One may also refuse to say.
	switch err := m.do(ctx, client, call{method: http.MethodGet, path: "/readyz"}); codeOf(err) {
	case http.StatusUnauthorized:
	case 0:
		if err != nil {
			return err
		}
	default:
		defer m.FailOver()
		return fmt.Errorf("the server at %s is not ready", m.Servers()[0])
	}
	switch err := m.request(ctx, client, join.JoinPath, m.Token.Bearer()); codeOf(err) {
	case http.StatusUnauthorized:
		return answer{
			http.StatusUnauthorized,
			fmt.Sprintf("the token %s has expired, was deleted or is mistyped: make a new one with `lite token create`", m.Token.ID),
		}
	case http.StatusGone:
		return answer{http.StatusGone, "the token is another cluster's than the one that this agent has joined, or its Node was deleted: " +
			"to join as a new node, give it a new --data-dir, or delete " + m.recordFile()}
	case http.StatusNotFound:
		return answer{http.StatusNotFound, "the server takes no agents: run `lite token create` there to see why"}
	default:
		return err
	}
}

func (m *Member) request(ctx context.Context, client *http.Client, path, bearer string) (err error) {
	asked := join.Request{Name: m.Name, Rejoin: bearer != "" && m.tokenIsForeign()}
	m.Describe(&asked)
	// Any answer shows which address this end of the connection has.
	if err := m.do(ctx, client, call{method: http.MethodGet, path: "/version"}); err != nil && codeOf(err) == 0 {
		return err
	}
	asked.Source = m.servers.lastSource()
	asked.CSR, err = x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, m.key)
	if err != nil {
		return err
	}
	var grant join.Grant
	if err := m.do(ctx, client, call{http.MethodPost, path, bearer, asked, &grant}); err != nil {
		return err
	}
	if err := m.store(grant); err != nil {
		return err
	}
	m.forgetToken()
	m.mu.Lock()
	m.granted, m.grantedFor = time.Now(), asked.Address
	m.mu.Unlock()
	// A server goes by the certificate that a connection began with.
	m.servers.dialer.CloseAll()
	return nil
}

// Run keeps the certificates current until ctx ends.
func (m *Member) Run(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) { m.keep(ctx, false) }, keepEvery)
	return nil
}

func (m *Member) keep(ctx context.Context, always bool) {
	m.mu.Lock()
	always = always || m.unknown || m.failure != nil || isOtherAuthority(m.unreachable) && m.tokenIsForeign()
	m.mu.Unlock()
	if !always && !m.due() {
		return
	}
	err := m.request(ctx, m.client, join.RenewPath, "")
	_, unusable := m.certified()
	if codeOf(err) == http.StatusUnauthorized || unusable != nil || isOtherAuthority(err) && m.tokenIsForeign() {
		err = errors.New("the servers no longer accept this agent, as its Node was deleted or its certificate is lost or has expired: " +
			"start it with a new token")
		if !m.Token.IsZero() {
			if failure := m.joinOnce(ctx); failure != nil {
				err = fmt.Errorf("the servers no longer accept this agent, and it cannot join again: %w", failure)
			} else {
				err = nil
				m.Log.Info("joined the cluster again")
			}
		}
	}
	if err != nil && ctx.Err() == nil {
		m.Log.Warn("cannot renew the node's certificates", "err", err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.failure = err
}

func (m *Member) due() bool {
	var now join.Request
	m.Describe(&now)
	client, lost := m.leaf(m.clientFile())
	serving, err := m.leaf(m.files.Serving)
	m.mu.Lock()
	defer m.mu.Unlock()
	if lost != nil || err != nil || !m.running.Pods.Contains(now.Address) && now.Address != m.grantedFor &&
		serving.VerifyHostname(now.Address.String()) != nil {
		return true
	}
	return !m.justGranted() && (pki.RenewalDue(client, time.Now()) || pki.RenewalDue(serving, time.Now()))
}

// justGranted goes by the monotonic clock. The caller holds mu.
func (m *Member) justGranted() bool { return !m.granted.IsZero() && time.Since(m.granted) < ageEvery }

// Learn takes the addresses that the servers have published, for when those that were given fail.
func (m *Member) Learn(servers []string) error {
	if !m.servers.learn(servers) {
		return nil
	}
	return m.editRecord(func(r *record) { r.Servers = servers })
}

// Expired reports whether the node's certificate has, by this machine's clock.
func (m *Member) Expired() bool {
	cert, err := m.leaf(m.clientFile())
	return err == nil && time.Now().After(cert.NotAfter)
}

// Report describes the certificates, and lists what is wrong.
func (m *Member) Report() (certificates []status.Certificate, problems []string) {
	for _, c := range []status.Certificate{{Name: "node-client", File: m.clientFile()}, {Name: "node-serving", File: m.files.Serving}} {
		if cert, err := m.leaf(c.File); err == nil {
			c.Subject, c.Expires = cert.Subject.String(), cert.NotAfter
			certificates = append(certificates, c)
		}
	}
	if r, err := m.readRecord(); err == nil && !reflect.DeepEqual(r.Cluster, m.running) {
		problems = append(problems, "the cluster's network settings have changed: restart the agent")
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if isOtherAuthority(m.unreachable) {
		problems = append(problems, fmt.Sprintf("a server has another authority than the one that this agent knows: "+
			"if the cluster's keys were replaced, start the agent with a new token, and else check --server: %v",
			cmp.Or(m.failure, m.unreachable)))
	} else if m.unreachable != nil {
		problems = append(problems, fmt.Sprintf(
			"no server answers, and the pods run as it last heard of them: %v: check the network and the servers", m.unreachable))
	} else if m.failure != nil {
		problems = append(problems, m.failure.Error())
	} else if cert, err := m.leaf(m.clientFile()); err == nil && m.justGranted() && pki.RenewalDue(cert, time.Now()) {
		problems = append(problems, fmt.Sprintf("this machine's clock, at %s, is years ahead of the server's: set the one that is wrong",
			time.Now().UTC().Format(time.DateOnly)))
	}
	return certificates, problems
}
