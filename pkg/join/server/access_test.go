package server

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/http/httptest"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/lite/lite/pkg/join"
)

func TestAStartingServerDoesNotRefuseAnAgent(t *testing.T) {
	request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/api", nil)
	request.TLS = &tls.ConnectionState{PeerCertificates: []*x509.Certificate{{RawSubjectPublicKeyInfo: []byte("key")}}}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "field", Annotations: map[string]string{join.KeyAnnotation: keyOf(request)}}}
	agent := authenticator.RequestFunc(func(*http.Request) (*authenticator.Response, bool, error) {
		return &authenticator.Response{User: &user.DefaultInfo{Name: nodeUserPrefix + node.Name, Groups: []string{join.AgentGroup}}}, true, nil
	})
	nodes, looks := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil), 0
	synced := func() bool {
		looks++
		return looks > 1 && nodes.Add(node) == nil
	}
	if _, ok, err := WhileRegistered(agent, listers.NewNodeLister(nodes), synced).AuthenticateRequest(request); !ok {
		t.Errorf("it was refused: %v", err)
	}
}
