package offline

import (
	"encoding/json"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/lite/lite/pkg/atomicfile"
)

const (
	tokensDir = "tokens"
	// rewriteAfter spares the card the kubelet's hourly renewals. A pod's usual token is good for a year past its stated end.
	rewriteAfter = 24 * time.Hour
)

func (s *store) putToken(name string, issued *authenticationv1.TokenRequest) {
	if issued.Spec.BoundObjectRef == nil {
		return
	}
	issued.ManagedFields = nil
	data, _ := json.Marshal(issued) // an object of the API always encodes
	s.disk.Lock()
	defer s.disk.Unlock()
	var stored authenticationv1.TokenRequest
	var err error
	if json.Unmarshal(s.object(query{ID: tokensDir}, name), &stored) != nil ||
		issued.Status.ExpirationTimestamp.Sub(stored.Status.ExpirationTimestamp.Time).Abs() > rewriteAfter {
		if err = atomicfile.MkdirAll(s.path(tokensDir), 0o700); err == nil {
			err = atomicfile.Write(s.path(tokensDir, name), data, 0o600)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tokens[name] = data; err != nil {
		s.failure = err
	}
}

// token gives one that has expired, whatever it says of itself. So the pod starts, and the kubelet asks again at every turn.
func (s *store) token(name string) []byte {
	s.mu.Lock()
	data := s.tokens[name]
	s.mu.Unlock()
	if data == nil {
		data = s.object(query{ID: tokensDir}, name)
	}
	var issued authenticationv1.TokenRequest
	if json.Unmarshal(data, &issued) != nil {
		return nil
	}
	issued.Status.ExpirationTimestamp.Time = time.Now()
	data, _ = json.Marshal(issued) // as above
	return data
}
