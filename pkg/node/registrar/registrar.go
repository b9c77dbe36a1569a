// Package registrar is a server's side of package join: it makes agents' Nodes,
// certificates and volumes. The API server has authorized each request by Policy.
package registrar

import (
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	bootstrap "k8s.io/cluster-bootstrap/token/api"

	"github.com/lite/lite/pkg/join"
	"github.com/lite/lite/pkg/node/registration"
	"github.com/lite/lite/pkg/node/storage"
	"github.com/lite/lite/pkg/pki"
)

const (
	maxRequest = 64 << 10
	// timeout stands in for the API server's, which lite's own paths do not have.
	timeout = time.Minute
)

// Registrar serves the paths of package join.
type Registrar struct {
	Keys    pki.Files
	Cluster join.Cluster
	// Admin acts for the administrator.
	Admin *rest.Config
	Nodes listers.NodeLister
	// IsServer reports whether clients know a server by an address.
	IsServer func(netip.Addr) bool
	Log      *slog.Logger
}

// refusal is an error that asking again does not mend.
type refusal struct {
	code int
	error
}

// Serve adds the paths to mux.
func (g Registrar) Serve(mux *http.ServeMux) {
	handle := func(pattern string, do func(http.ResponseWriter, *http.Request) error) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			ctx, cancel := context.WithTimeout(r.Context(), timeout)
			defer cancel()
			r.Body = http.MaxBytesReader(w, r.Body, maxRequest)
			err := do(w, r.WithContext(ctx))
			if refused, ok := errors.AsType[refusal](err); ok {
				http.Error(w, err.Error(), refused.code)
			} else if err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
			}
		})
	}
	handle("POST "+join.JoinPath, g.granting(g.register))
	handle("POST "+join.RenewPath, g.granting(checkRenewal))
	handle("POST "+join.VolumesPath, g.createVolume)
	handle("DELETE "+join.VolumesPath+"/{name}", g.deleteVolume)
}

// granting answers with certificates, if admit lets the key speak for the name.
func (g Registrar) granting(admit func(r *http.Request, asked join.Request, key string) error) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		var asked join.Request
		var csr *x509.CertificateRequest
		err := json.NewDecoder(r.Body).Decode(&asked)
		if err == nil {
			csr, err = x509.ParseCertificateRequest(asked.CSR)
		}
		if err == nil {
			err = errors.Join(csr.CheckSignature(), g.checkAddress(asked.Address, r))
		}
		if err != nil {
			return refusal{http.StatusBadRequest, err}
		}
		if err := admit(r, asked, pki.KeyHash(csr.RawSubjectPublicKeyInfo)); err != nil {
			return err
		}
		subject := pkix.Name{CommonName: nodeUserPrefix + asked.Name, Organization: []string{user.NodesGroup, join.AgentGroup}}
		c, err := g.Keys.CertifyAgent(csr.PublicKey, subject, asked.Address, time.Now())
		if err != nil {
			return err
		}
		return json.NewEncoder(w).Encode(join.Grant{Client: c.Client, Serving: c.Serving, ServerCA: c.ServerCA, ClientCA: c.ClientCA, Cluster: g.Cluster})
	}
}

// checkAddress keeps an agent from a certificate that clients would take for a server's.
func (g Registrar) checkAddress(address netip.Addr, r *http.Request) error {
	from, _ := netip.ParseAddrPort(r.RemoteAddr) // then it matches nothing
	sameHost := from.Addr().Unmap() == address || from.Addr().IsLoopback()
	switch {
	case !address.Is4() || !address.IsGlobalUnicast() || g.Cluster.Pods.Contains(address) || g.Cluster.Services.Contains(address):
		return fmt.Errorf("%s cannot be a node's address: pass a --node-ip that is IPv4, and outside %s and %s", address, g.Cluster.Pods, g.Cluster.Services)
	case g.IsServer(address) && !sameHost:
		return fmt.Errorf("%s is a server's address: pass another --node-ip", address)
	}
	return nil
}

// checkToken makes deleting a token count at once. The API server would remember it for some seconds.
func (g Registrar) checkToken(ctx context.Context) error {
	asker, _ := request.UserFrom(ctx)
	id, isToken := strings.CutPrefix(asker.GetName(), bootstrap.BootstrapUserPrefix)
	if !isToken {
		return nil
	}
	_, err := kubernetes.NewForConfigOrDie(g.Admin).CoreV1().Secrets(metav1.NamespaceSystem).Get(ctx, bootstrap.BootstrapTokenSecretPrefix+id, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return refusal{http.StatusUnauthorized, err}
	}
	return err
}

// register rests on the API's refusal to create an object twice.
func (g Registrar) register(r *http.Request, asked join.Request, key string) error {
	if err := g.checkToken(r.Context()); err != nil {
		return err
	}
	if !g.Cluster.Pods.Contains(asked.Share.Addr()) || asked.Share.Bits() < 24 {
		asked.Share = netip.Prefix{}
	}
	id := join.NodeID(key)
	node := registration.Description{Name: asked.Name, ID: id, Address: asked.Address, Share: asked.Share.Masked(), Labels: asked.Labels, Taints: asked.Taints}.Object(g.Nodes)
	node.Annotations[join.KeyAnnotation] = key

	// As the node itself, so that admission limits the labels that it may have.
	asNode := rest.CopyConfig(g.Admin)
	asNode.Impersonate = rest.ImpersonationConfig{UserName: nodeUserPrefix + asked.Name, Groups: []string{user.NodesGroup}}
	_, err := kubernetes.NewForConfigOrDie(asNode).CoreV1().Nodes().Create(r.Context(), node, metav1.CreateOptions{})
	nodes := kubernetes.NewForConfigOrDie(g.Admin).CoreV1().Nodes()
	switch {
	case apierrors.IsAlreadyExists(err):
		if node, err = nodes.Get(r.Context(), asked.Name, metav1.GetOptions{}); err == nil && node.Annotations[join.KeyAnnotation] != key {
			return refusal{http.StatusConflict, fmt.Errorf("the node name %s %w", asked.Name, registration.ErrNameTaken)}
		}
	case apierrors.IsInvalid(err) || apierrors.IsForbidden(err):
		return refusal{http.StatusBadRequest, err}
	case err == nil:
		g.Log.Info("an agent has joined", "node", asked.Name, "address", asked.Address)
	}
	if err != nil {
		return err
	}
	// Under an earlier name, it would keep its range and its pods.
	for _, earlier := range registration.List(g.Nodes) {
		if earlier.Name != asked.Name && earlier.Annotations[join.KeyAnnotation] == key {
			if err := nodes.Delete(r.Context(), earlier.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
				return err
			}
		}
	}
	return nil
}

// caller is the agent that has sent a request. WhileRegistered has matched its key to its Node.
func caller(r *http.Request) (storage.Node, error) {
	asker, ok := request.UserFrom(r.Context())
	if !ok || !slices.Contains(asker.GetGroups(), join.AgentGroup) || keyOf(r) == "" {
		return storage.Node{}, refusal{http.StatusForbidden, errors.New("only an agent can ask this")}
	}
	return storage.Node{Name: strings.TrimPrefix(asker.GetName(), nodeUserPrefix), ID: join.NodeID(keyOf(r))}, nil
}

func checkRenewal(r *http.Request, asked join.Request, key string) error {
	node, err := caller(r)
	if err == nil && (node.Name != asked.Name || keyOf(r) != key) {
		return refusal{http.StatusForbidden, errors.New("an agent can renew only its own name and key")}
	}
	return err
}

func (g Registrar) createVolume(_ http.ResponseWriter, r *http.Request) error {
	node, err := caller(r)
	if err != nil {
		return err
	}
	var asked join.Volume
	if err := json.NewDecoder(r.Body).Decode(&asked); err != nil {
		return refusal{http.StatusBadRequest, err}
	}
	client := kubernetes.NewForConfigOrDie(g.Admin)
	claim, err := client.CoreV1().PersistentVolumeClaims(asked.Namespace).Get(r.Context(), asked.Claim, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if claim.UID != asked.UID {
		return refusal{http.StatusConflict, errors.New("the claim has been replaced")}
	}
	return storage.APIRegistry{Node: node, Client: client}.Create(r.Context(), claim, asked.Dir)
}

func (g Registrar) deleteVolume(_ http.ResponseWriter, r *http.Request) error {
	node, err := caller(r)
	if err != nil {
		return err
	}
	return storage.APIRegistry{Node: node, Client: kubernetes.NewForConfigOrDie(g.Admin)}.Delete(r.Context(), r.PathValue("name"))
}
