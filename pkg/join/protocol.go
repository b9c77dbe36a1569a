package join

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// An agent may be older than its server, so paths stay and fields are only ever added.
const (
	// JoinPath takes a Request from the holder of a token, and gives a Grant.
	JoinPath = "/lite/nodes/join"
	// RenewPath does the same for an agent, by its certificate.
	RenewPath = "/lite/nodes/renew"
	// VolumesPath takes a Volume from an agent. DELETE with a name appended removes one.
	VolumesPath = "/lite/nodes/volumes"
	// PoliciesPath gives an agent what the NetworkPolicies mean for its pods.
	PoliciesPath = "/lite/nodes/policies"
	// TunnelPath takes an agent's upgrade to the protocol of package tunnel.
	TunnelPath = "/lite/nodes/tunnel"
	// InvitationPath gives an administrator an Invitation.
	InvitationPath = "/lite/nodes/invitation"
)

const (
	// TokenGroup is that of lite's tokens, and AgentGroup that of agents' certificates.
	TokenGroup = "system:bootstrappers:lite"
	AgentGroup = "lite:agents"
	// KeyAnnotation holds, on an agent's Node, the hash of the one key that may speak for it.
	KeyAnnotation = "lite.internal/agent-key"
	// ServerName is in every server's certificate, and in no agent's. So an agent may use any address.
	ServerName = "kubernetes.default.svc"
)

// Request asks for a node's certificates.
type Request struct {
	Name string `json:"name"`
	// CSR, in DER form, shows that the agent has its key. Only the key is read from it.
	CSR []byte `json:"csr"`
	// Address is where servers find the kubelet.
	Address netip.Addr `json:"address"`
	// Source is the agent's end of its connection. If the server sees another, the agent is behind NAT.
	Source netip.Addr `json:"source,omitzero"`
	// Rejoin is set by an agent that has joined under another authority. Only a cluster that has a Node with its key
	// takes it: that is its own, with new keys. Any other answers 410.
	Rejoin bool `json:"rejoin,omitempty"`

	// These count only for a Node that does not exist yet. PodCIDR is the pods' range that it last had.
	Labels   map[string]string   `json:"labels,omitempty"`
	Taints   []corev1.Taint      `json:"taints,omitempty"`
	PodCIDR  netip.Prefix        `json:"share,omitzero"`
	Capacity corev1.ResourceList `json:"capacity,omitempty"`
}

// Grant answers a Request. The certificates are in PEM form.
type Grant struct {
	Client   []byte  `json:"client"`
	Serving  []byte  `json:"serving"`
	ServerCA []byte  `json:"serverCA"`
	ClientCA []byte  `json:"clientCA"`
	Cluster  Cluster `json:"cluster"`
}

// Cluster holds the settings that every node must share.
type Cluster struct {
	Pods     netip.Prefix `json:"pods"`
	Services netip.Prefix `json:"services"`
	Domain   string       `json:"domain"`
	// APIPort is that of the kubernetes Service's endpoints.
	APIPort uint16 `json:"apiPort"`
	// Encrypted is the setting encrypt-pod-traffic.
	Encrypted bool `json:"encrypted,omitempty"`
	// Disabled lists values of --disable.
	Disabled []string `json:"disabled,omitempty"`
}

// Invitation is what a token and its instructions are made of.
type Invitation struct {
	Pin string `json:"pin"`
	URL string `json:"url"`
}

// Volume asks for the PersistentVolume of a claim.
type Volume struct {
	Namespace string    `json:"namespace"`
	Claim     string    `json:"claim"`
	UID       types.UID `json:"uid"`
	// Dir is the agent's directory for it.
	Dir string `json:"dir"`
}

// NodeID is the ID of the node whose key has this hash.
func NodeID(keyHash string) string { return keyHash[:min(len(keyHash), 20)] }
