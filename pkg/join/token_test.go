package join

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

var pin = strings.Repeat("0f", 32)

func TestParseToken(t *testing.T) {
	whole := "lite1-" + pin + "-abc123.0123456789abcdef"
	got, err := ParseToken(" " + whole + "\r\n")
	if want := (Token{Pin: pin, ID: "abc123", Secret: "0123456789abcdef"}); err != nil || got != want || got.Text() != whole {
		t.Errorf("got %#v (%v), want %#v", got, err, want)
	}
	if shown := fmt.Sprintf("%v %+v %s", got, got, &got); strings.Contains(shown, got.Secret) {
		t.Errorf("printing a token shows its secret: %s", shown)
	}
	for name, text := range map[string]string{
		"empty":        "",
		"cut short":    whole[:len(whole)-1],
		"with no pin":  "abc123.0123456789abcdef",
		"a short pin":  strings.Replace(whole, "0f", "", 1),
		"a later form": strings.Replace(whole, "lite1", "lite2", 1),
		"two of them":  whole + "\n" + whole,
	} {
		if _, err := ParseToken(text); err == nil || strings.Contains(err.Error(), "0123456789") {
			t.Errorf("%s: got %v, want an error without the secret", name, err)
		}
	}
}

// The keys are those of Kubernetes' bootstrap tokens.
func TestATokenOnlyAuthenticates(t *testing.T) {
	expires := time.Date(2027, 1, 2, 4, 0, 0, 0, time.FixedZone("CET", 3600))
	token, secret, err := NewToken(pin, "shop 7", expires)
	if err != nil {
		t.Fatal(err)
	}
	if again, err := ParseToken(token.Text()); err != nil || again != token {
		t.Errorf("a new token does not parse: %v", err)
	}
	want := map[string]string{
		"token-id": token.ID, "token-secret": token.Secret, "description": "shop 7", "expiration": "2027-01-02T03:00:00Z",
		"usage-bootstrap-authentication": "true", "auth-extra-groups": "system:bootstrappers:lite",
	}
	if secret.Name != "bootstrap-token-"+token.ID || secret.Type != "bootstrap.kubernetes.io/token" ||
		fmt.Sprint(secret.StringData) != fmt.Sprint(want) {
		t.Errorf("got %v, want the data %v", secret, want)
	}
}

func TestDescribe(t *testing.T) {
	now := time.Date(2027, 1, 2, 3, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		kind               corev1.SecretType
		groups, expiration string
		ours, expired      bool
	}{
		"valid":          {corev1.SecretTypeBootstrapToken, TokenGroup, "2027-01-02T03:00:01Z", true, false},
		"expired":        {corev1.SecretTypeBootstrapToken, TokenGroup, "2027-01-02T02:59:59Z", true, true},
		"made by hand":   {corev1.SecretTypeBootstrapToken, "system:bootstrappers:a," + TokenGroup, "", true, false},
		"another tool's": {corev1.SecretTypeBootstrapToken, TokenGroup + "r", "", false, false},
		"not a token":    {corev1.SecretTypeOpaque, TokenGroup, "", false, false},
	} {
		data := map[string][]byte{"auth-extra-groups": []byte(c.groups), "expiration": []byte(c.expiration)}
		if listed, ours := Describe(corev1.Secret{Type: c.kind, Data: data}); ours != c.ours || listed.Expired(now) != c.expired {
			t.Errorf("%s: ours is %t and expired %t, want %t and %t", name, ours, listed.Expired(now), c.ours, c.expired)
		}
	}
}
