// Package server is a server's side of package join: it makes agents' Nodes,
// certificates and volumes. The API server has authorized each request by Policy.
package server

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

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	bootstrap "k8s.io/cluster-bootstrap/token/api"

	"github.com/lite/lite/pkg/join"
	"github.com/lite/lite/pkg/nodes"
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
	// Volumes returns the volumes of the node with a name and an ID.
	Volumes func(name, id string) Volumes
	Log     *slog.Logger
}

// Volumes makes and deletes the PersistentVolumes of one node.
type Volumes interface {
	Create(ctx context.Context, claim *corev1.PersistentVolumeClaim, dir string) error
	Delete(ctx context.Context, name string) error
}

// agent is a node that has joined.
type agent struct{ Name, ID string }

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
func (g Registrar) granting(
	admit func(r *http.Request, asked join.Request, key string) error,
) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		var asked join.Request
		var csr *x509.CertificateRequest
		err := json.NewDecoder(r.Body).Decode(&asked)
		if err == nil {
			csr, err = x509.ParseCertificateRequest(asked.CSR)
		}
		var addresses []netip.Addr
		if err == nil {
			addresses, err = g.addressesFor(asked, pki.KeyHash(csr.RawSubjectPublicKeyInfo), isTranslated(r, asked.Source))
			err = errors.Join(csr.CheckSignature(), err)
		}
		if err != nil {
			return refusal{http.StatusBadRequest, err}
		}
		if err := admit(r, asked, pki.KeyHash(csr.RawSubjectPublicKeyInfo)); err != nil {
			return err
		}
		subject := pkix.Name{CommonName: nodeUserPrefix + asked.Name, Organization: []string{user.NodesGroup, join.AgentGroup}}
		c, err := g.Keys.CertifyAgent(csr.PublicKey, subject, addresses, time.Now())
		if err != nil {
			return err
		}
		return json.NewEncoder(w).Encode(join.Grant{
			Client: c.Client, Serving: c.Serving, ServerCA: c.ServerCA, ClientCA: c.ClientCA, Cluster: g.Cluster,
		})
	}
}

// addressesFor lists those of an agent's serving certificate. Behind NAT, its own may rightly be that of a host on another
// site. It then goes without, as servers reach it by its TunnelAddress.
func (g Registrar) addressesFor(asked join.Request, key string, behindNAT bool) ([]netip.Addr, error) {
	address, tunnel := asked.Address, nodes.TunnelAddress(join.NodeID(key))
	if !address.Is4() || !address.IsGlobalUnicast() || g.Cluster.Pods.Contains(address) || g.Cluster.Services.Contains(address) {
		return nil, fmt.Errorf("%s cannot be a node's address: pass a --node-ip that is IPv4, and outside %s and %s",
			address, g.Cluster.Pods, g.Cluster.Services)
	}
	taken := g.checkAddress(asked, key, behindNAT)
	if taken != nil && behindNAT {
		return []netip.Addr{tunnel}, nil
	}
	return []netip.Addr{address, tunnel}, taken
}

// checkAddress keeps an agent from a certificate that servers would take for another kubelet's.
// Where a request comes from proves nothing, as a proxy may have passed it on.
func (g Registrar) checkAddress(asked join.Request, key string, behindNAT bool) error {
	address := asked.Address
	if g.IsServer(address) {
		return fmt.Errorf("%s is a server's address: pass another --node-ip or, "+
			"to run pods on the server's own machine, start it with --node=local", address)
	}
	all, _ := g.Nodes.List(labels.Everything()) // a cache's cannot fail
	for _, other := range all {
		if other.Name != asked.Name && speaker(other) != key && (behindNAT || !nodes.PublicAddressOf(other).IsValid()) &&
			slices.ContainsFunc(other.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Address == address.String() }) {
			return fmt.Errorf("%s is the address of the node %s: pass another --node-ip or, "+
				"if that machine is off and has lost the address, "+
				`run on a server: lite kubectl patch node %[2]s --subresource=status -p '{"status":{"addresses":null}}'`,
				address, other.Name)
		}
	}
	return nil
}

// tokenOf reads the asker's token afresh, as the API server would remember a deleted one for some seconds.
// An administrator has an empty one.
func (g Registrar) tokenOf(ctx context.Context) (*corev1.Secret, error) {
	asker, _ := request.UserFrom(ctx)
	id, isToken := strings.CutPrefix(asker.GetName(), bootstrap.BootstrapUserPrefix)
	if !isToken {
		return &corev1.Secret{}, nil
	}
	secrets := kubernetes.NewForConfigOrDie(g.Admin).CoreV1().Secrets(metav1.NamespaceSystem)
	token, err := secrets.Get(ctx, bootstrap.BootstrapTokenSecretPrefix+id, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, refusal{http.StatusUnauthorized, err}
	}
	return token, err
}

// register rests on the API's refusal to create an object twice.
func (g Registrar) register(r *http.Request, asked join.Request, key string) error {
	if asked.Name == "" {
		return refusal{http.StatusBadRequest, errors.New("the node has no name")}
	}
	// A deletion bars the tokens first. So with the Node read first, one that is gone has left its mark.
	ctx, client := r.Context(), kubernetes.NewForConfigOrDie(g.Admin).CoreV1().Nodes()
	node, err := client.Get(ctx, asked.Name, metav1.GetOptions{})
	token, failure := g.tokenOf(ctx)
	if failure != nil {
		return failure
	}
	earlier := slices.DeleteFunc(nodes.List(g.Nodes), func(n *corev1.Node) bool { return n.Name == asked.Name || speaker(n) != key })
	if asked.Rejoin && len(earlier) == 0 && (apierrors.IsNotFound(err) || err == nil && speaker(node) != key) {
		return refusal{http.StatusGone, errors.New("no Node has this agent's key")}
	}
	if apierrors.IsNotFound(err) {
		if isBarred(token, asked.Name, "") || len(earlier) == 0 && isBarred(token, asked.Name, key) {
			return refusal{http.StatusForbidden, errBarred}
		}
		node, err = g.create(r, asked, key)
	}
	if err != nil {
		return err
	}
	if speaker(node) != key {
		return refusal{http.StatusConflict, fmt.Errorf("the node name %s %w", asked.Name, nodes.ErrNameTaken)}
	}
	// Under an earlier name, it would keep its range and its pods.
	for _, node := range earlier {
		if err := client.Delete(ctx, node.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

func (g Registrar) create(r *http.Request, asked join.Request, key string) (*corev1.Node, error) {
	ctx := r.Context()
	if !g.Cluster.Pods.Contains(asked.PodCIDR.Addr()) || asked.PodCIDR.Bits() < 24 {
		asked.PodCIDR = netip.Prefix{}
	}
	// A dry run as the node itself lets admission limit the labels that it may have.
	asNode := rest.CopyConfig(g.Admin)
	asNode.Impersonate = rest.ImpersonationConfig{UserName: nodeUserPrefix + asked.Name, Groups: []string{user.NodesGroup}}
	node := nodes.Description{
		Name: asked.Name, ID: join.NodeID(key), Address: asked.Address, PodCIDR: asked.PodCIDR.Masked(),
		Labels: asked.Labels, Taints: asked.Taints, Capacity: asked.Capacity,
	}.Object(g.Nodes)
	unmarked := node.DeepCopy()
	delete(unmarked.Labels, nodes.Label)
	dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	_, err := kubernetes.NewForConfigOrDie(asNode).CoreV1().Nodes().Create(ctx, unmarked, dryRun)
	if err == nil {
		node.Annotations[join.KeyAnnotation] = key
		if isTranslated(r, asked.Source) {
			node.Annotations[nodes.PublicAnnotation] = remoteOf(r).String()
		}
		node, err = kubernetes.NewForConfigOrDie(g.Admin).CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
	}
	if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) {
		return nil, refusal{http.StatusBadRequest, err}
	} else if err != nil {
		return nil, err
	}
	g.Log.Info("an agent has joined", "node", asked.Name, "address", asked.Address)
	return node, nil
}

// caller is the agent that has sent a request. WhileRegistered has matched its key to its Node.
func caller(r *http.Request) (agent, error) {
	asker, ok := request.UserFrom(r.Context())
	if !ok || !slices.Contains(asker.GetGroups(), join.AgentGroup) || keyOf(r) == "" {
		return agent{}, refusal{http.StatusForbidden, errors.New("only an agent can ask this")}
	}
	return agent{Name: strings.TrimPrefix(asker.GetName(), nodeUserPrefix), ID: join.NodeID(keyOf(r))}, nil
}

// ForAgents serves a path that is for agents alone, and tells the handler the node's name.
func ForAgents(serve func(w http.ResponseWriter, r *http.Request, node string)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if node, err := caller(r); err != nil {
			http.Error(w, err.Error(), http.StatusForbidden)
		} else {
			serve(w, r, node.Name)
		}
	}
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
	return g.Volumes(node.Name, node.ID).Create(r.Context(), claim, asked.Dir)
}

func (g Registrar) deleteVolume(_ http.ResponseWriter, r *http.Request) error {
	node, err := caller(r)
	if err != nil {
		return err
	}
	return g.Volumes(node.Name, node.ID).Delete(r.Context(), r.PathValue("name"))
}
