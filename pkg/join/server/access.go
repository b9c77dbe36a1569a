package server

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	listers "k8s.io/client-go/listers/core/v1"

	"github.com/lite/lite/pkg/join"
	"github.com/lite/lite/pkg/pki"
	"github.com/lite/lite/pkg/wellknown"
)

const nodeUserPrefix = "system:node:"

// Policy lets tokens join, and agents do what a kubelet need not.
func Policy() (roles []rbacv1.ClusterRole, bindings []rbacv1.ClusterRoleBinding) {
	bind := func(name, role, group string) {
		bindings = append(bindings, rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
			Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: group}},
		})
	}
	grant := func(name, group string, rules ...rbacv1.PolicyRule) {
		roles = append(roles, rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}, Rules: rules})
		bind(name, name, group)
	}
	grant("lite:join", join.TokenGroup, rbacv1.PolicyRule{Verbs: []string{"post"}, NonResourceURLs: []string{join.JoinPath}})
	grant("lite:agent", join.AgentGroup,
		rbacv1.PolicyRule{Verbs: []string{"post"}, NonResourceURLs: []string{join.RenewPath, join.TunnelPath, join.VolumesPath}},
		rbacv1.PolicyRule{Verbs: []string{"get"}, NonResourceURLs: []string{join.PoliciesPath}},
		rbacv1.PolicyRule{Verbs: []string{"delete"}, NonResourceURLs: []string{join.VolumesPath + "/*"}},
		rbacv1.PolicyRule{
			Verbs: []string{"get", "list", "watch"}, APIGroups: []string{""}, Resources: []string{
				"persistentvolumes", "persistentvolumeclaims",
			},
		},
		rbacv1.PolicyRule{
			Verbs: []string{"list", "watch"}, APIGroups: []string{""}, Resources: []string{"configmaps"},
			ResourceNames: []string{wellknown.DNSConfigMap},
		},
		rbacv1.PolicyRule{
			Verbs: []string{"list", "watch"}, APIGroups: []string{"networking.k8s.io"}, Resources: []string{"ingresses", "ingressclasses"},
		},
	)
	bind("lite:agent-proxier", "system:node-proxier", join.AgentGroup)
	return roles, bindings
}

const syncCheck = 50 * time.Millisecond

// WhileRegistered accepts an agent's certificate only while its Node names
// that key. So deleting the Node revokes it, and frees the name.
func WhileRegistered(next authenticator.Request, nodes listers.NodeLister, synced func() bool) authenticator.Request {
	return authenticator.RequestFunc(func(r *http.Request) (*authenticator.Response, bool, error) {
		response, ok, err := next.AuthenticateRequest(r)
		if !ok || !slices.Contains(response.User.GetGroups(), join.AgentGroup) {
			return response, ok, err
		}
		// A server that has just started must not refuse, as the agent would then erase all that it needs to boot with no server.
		if wait.PollUntilContextCancel(r.Context(), syncCheck, true, func(context.Context) (bool, error) { return synced(), nil }) != nil {
			panic(http.ErrAbortHandler)
		}
		node, err := nodes.Get(strings.TrimPrefix(response.User.GetName(), nodeUserPrefix))
		if err != nil || speaker(node) != keyOf(r) || keyOf(r) == "" {
			return nil, false, errors.New("the Node of " + response.User.GetName() + " was deleted, or is another machine's")
		}
		return response, true, nil
	})
}

// keyOf is the hash of the key behind a request's client certificate, or "".
func keyOf(r *http.Request) string {
	if r.TLS == nil || len(r.TLS.PeerCertificates) == 0 {
		return ""
	}
	return pki.KeyHash(r.TLS.PeerCertificates[0].RawSubjectPublicKeyInfo)
}
