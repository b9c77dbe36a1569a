package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"

	"github.com/lite/lite/pkg/join"
	"github.com/lite/lite/pkg/pki"
)

const callTimeout = 30 * time.Second

var errOtherCluster = errors.New("this is not a server of the token's cluster: check --server, or make a token there")

func isOtherAuthority(err error) bool {
	_, is := errors.AsType[x509.UnknownAuthorityError](err)
	return is
}

// pinned trusts the authority that a server presents, if it is the one with this hash.
func pinned(pin string) *tls.Config {
	return &tls.Config{
		ServerName:         join.ServerName,
		InsecureSkipVerify: true, // VerifyConnection does it
		VerifyConnection: func(state tls.ConnectionState) error {
			chain := state.PeerCertificates
			i := slices.IndexFunc(chain, func(c *x509.Certificate) bool { return pki.KeyHash(c.RawSubjectPublicKeyInfo) == pin })
			if i < 1 {
				return errOtherCluster
			}
			roots := x509.NewCertPool()
			roots.AddCert(chain[i])
			_, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, DNSName: join.ServerName})
			return err
		},
	}
}

func (m *Member) certified() (*tls.Config, error) {
	roots, err := certutil.NewPool(m.files.ServerCA.Cert)
	if err != nil {
		return nil, err
	}
	cert, err := tls.LoadX509KeyPair(m.clientFile(), m.keyFile())
	return &tls.Config{ServerName: join.ServerName, RootCAs: roots, Certificates: []tls.Certificate{cert}}, err
}

// Config is for clients that act as the node.
func (m *Member) Config() *rest.Config {
	return &rest.Config{Host: m.url(), Transport: m.client.Transport, WarningHandler: rest.NoWarnings{}, QPS: 50, Burst: 100}
}

// url appears in errors. It is servers.dial that picks the address.
func (m *Member) url() string { return "https://" + join.ServerName }

// observer notes whether the servers answer, and whether they know this node.
type observer struct {
	*Member
	next http.RoundTripper
}

func (o observer) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := o.next.RoundTrip(r)
	o.mu.Lock()
	defer o.mu.Unlock()
	if err == nil {
		o.unreachable, o.unknown = nil, response.StatusCode == http.StatusUnauthorized
	} else if !errors.Is(r.Context().Err(), context.Canceled) {
		o.unreachable = err
	}
	return response, err
}

// answer is an error that a server has sent.
type answer struct {
	code int
	text string
}

func (a answer) Error() string { return a.text }

func codeOf(err error) int {
	a, _ := errors.AsType[answer](err)
	return a.code
}

// A call is one request. Its body and result may be nil.
type call struct {
	method, path, bearer string
	body, result         any
}

func (m *Member) do(ctx context.Context, client *http.Client, c call) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var body bytes.Buffer
	if c.body != nil {
		if err := json.NewEncoder(&body).Encode(c.body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, c.method, m.url()+c.path, &body)
	if err != nil {
		return err
	}
	if c.bearer != "" {
		request.Header.Set("Authorization", "Bearer "+c.bearer)
	}
	response, err := client.Do(request)
	if errors.Is(err, errOtherCluster) {
		return errors.Unwrap(err)
	} else if err != nil {
		return fmt.Errorf("no server answers: %w", errors.Unwrap(err))
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10))
		return answer{response.StatusCode, strings.TrimSpace(string(text))}
	}
	if c.result == nil {
		return nil
	}
	return json.NewDecoder(response.Body).Decode(c.result)
}

// Volumes has a server write the node's PersistentVolumes.
type Volumes struct{ member *Member }

// Volumes is the agent's storage.Registry.
func (m *Member) Volumes() Volumes { return Volumes{m} }

// Create asks for a claim's volume.
func (v Volumes) Create(ctx context.Context, claim *corev1.PersistentVolumeClaim, dir string) error {
	asked := join.Volume{Namespace: claim.Namespace, Claim: claim.Name, UID: claim.UID, Dir: dir}
	return v.member.do(ctx, v.member.client, call{method: http.MethodPost, path: join.VolumesPath, body: asked})
}

// Delete asks for the removal of a volume whose directory is gone.
func (v Volumes) Delete(ctx context.Context, name string) error {
	return v.member.do(ctx, v.member.client, call{method: http.MethodDelete, path: join.VolumesPath + "/" + url.PathEscape(name)})
}
