package join

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	tokenapi "k8s.io/cluster-bootstrap/token/api"
	tokenutil "k8s.io/cluster-bootstrap/token/util"
)

// NewToken makes a token, and the Secret that lets it in.
func NewToken(pin, description string, expires time.Time) (Token, *corev1.Secret, error) {
	bearer, err := tokenutil.GenerateBootstrapToken()
	if err != nil {
		return Token{}, nil, err
	}
	t := Token{Pin: pin}
	t.ID, t.Secret, _ = strings.Cut(bearer, ".")
	return t, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: tokenutil.BootstrapTokenSecretName(t.ID)},
		Type:       corev1.SecretTypeBootstrapToken,
		StringData: map[string]string{
			tokenapi.BootstrapTokenIDKey:               t.ID,
			tokenapi.BootstrapTokenSecretKey:           t.Secret,
			tokenapi.BootstrapTokenDescriptionKey:      description,
			tokenapi.BootstrapTokenExpirationKey:       expires.UTC().Format(time.RFC3339),
			tokenapi.BootstrapTokenUsageAuthentication: "true",
			tokenapi.BootstrapTokenExtraGroupsKey:      TokenGroup,
		},
	}, nil
}

// Listed is a token without its secret. It is in the output of `lite token list -o json`.
type Listed struct {
	ID          string    `json:"id"`
	Expires     time.Time `json:"expires,omitzero"`
	Description string    `json:"description,omitempty"`
}

// Describe reports false for a Secret that is not one of lite's tokens.
func Describe(s corev1.Secret) (Listed, bool) {
	value := func(key string) string { return string(s.Data[key]) }
	expires, _ := time.Parse(time.RFC3339, value(tokenapi.BootstrapTokenExpirationKey)) // one made by hand may have none
	return Listed{value(tokenapi.BootstrapTokenIDKey), expires, value(tokenapi.BootstrapTokenDescriptionKey)},
		s.Type == corev1.SecretTypeBootstrapToken &&
			slices.Contains(strings.Split(value(tokenapi.BootstrapTokenExtraGroupsKey), ","), TokenGroup)
}

// Expired goes by the caller's clock.
func (l Listed) Expired(now time.Time) bool { return !l.Expires.IsZero() && now.After(l.Expires) }
