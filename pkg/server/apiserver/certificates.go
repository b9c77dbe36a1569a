package apiserver

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
)

// certificateMemory is how long a change of authority may go unnoticed.
// Upstream remembers a token for ten seconds.
const certificateMemory = time.Second

// rememberCertificates checks a client certificate's signature once a second.
// Upstream does so for every request, which is a tenth of the work of a write.
func rememberCertificates(next authenticator.Request) authenticator.Request {
	known := cache.NewLRUExpireCache(64)
	return authenticator.RequestFunc(func(req *http.Request) (*authenticator.Response, bool, error) {
		if req.TLS == nil || len(req.TLS.PeerCertificates) == 0 {
			return next.AuthenticateRequest(req)
		}
		cert := req.TLS.PeerCertificates[0]
		sum := sha256.Sum256(cert.Raw)
		if response, ok := known.Get(sum); ok && time.Now().Before(cert.NotAfter) {
			return new(response.(authenticator.Response)), true, nil
		}
		response, ok, err := next.AuthenticateRequest(req)
		// The user may instead be that of a token, or one that a front proxy names.
		if ok && err == nil && slices.Equal(response.User.GetExtra()[user.CredentialIDKey], []string{"X509SHA256=" + hex.EncodeToString(sum[:])}) {
			known.Add(sum, *response, certificateMemory)
		}
		return response, ok, err
	})
}
