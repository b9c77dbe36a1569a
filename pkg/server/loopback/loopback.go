// Package loopback connects clients in this process to the API server's
// handler chain by function call. With no socket, TLS or certificate on the
// way, a wrong clock or a changed address cannot cut lite off from itself.
// Authentication, authorization, audit and admission apply as to any request.
package loopback

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"sync"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/rest"
)

// Loopback is a transport and the identities that may use it.
type Loopback struct {
	url     string
	handler http.Handler
	serving chan struct{}

	mu    sync.RWMutex
	users map[[sha256.Size]byte]user.Info // by hash, so that look-up time reveals no token
	// tokens are by name and groups, so that each term of the controllers adds none.
	tokens map[string]string
}

// New returns a Loopback for the API at url, which is only ever shown, not dialled.
func New(url string) *Loopback {
	return &Loopback{url: url, serving: make(chan struct{}), users: map[[sha256.Size]byte]user.Info{}, tokens: map[string]string{}}
}

// Serve lets requests through to handler. Until then they wait.
func (l *Loopback) Serve(handler http.Handler) {
	l.handler = handler
	close(l.serving)
}

// Config returns an unthrottled client configuration that acts as the given
// user. Its token is random and lives only in memory.
func (l *Loopback) Config(name string, groups ...string) *rest.Config {
	l.mu.Lock()
	defer l.mu.Unlock()
	identity := fmt.Sprintf("%q %q", name, groups)
	token := l.tokens[identity]
	if token == "" {
		token = rand.Text()
		l.tokens[identity] = token
		l.users[sha256.Sum256([]byte(token))] = &user.DefaultInfo{Name: name, Groups: append([]string{user.AllAuthenticated}, groups...)}
	}
	return &rest.Config{
		Host:               l.url,
		BearerToken:        token,
		QPS:                -1,
		DisableCompression: true,
		WarningHandler:     rest.NoWarnings{},
		// Config.Transport would clash with the TLS settings that some callers add.
		WrapTransport: func(http.RoundTripper) http.RoundTripper { return l },
	}
}

// AuthenticateToken recognises the tokens that Config made.
func (l *Loopback) AuthenticateToken(_ context.Context, token string) (*authenticator.Response, bool, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if info, ok := l.users[sha256.Sum256([]byte(token))]; ok {
		return &authenticator.Response{User: info}, true, nil
	}
	return nil, false, nil
}
