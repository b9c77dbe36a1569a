// Package join defines how an agent becomes and stays a node: the token, and
// what it and a server say to each other. Package registrar is the server's
// side, and package member the agent's.
package join

import (
	"errors"
	"regexp"
	"strings"
)

// Token is one of Kubernetes' bootstrap tokens, with a pin by which an agent
// knows the cluster before it shows the secret.
type Token struct {
	// Pin is the hash of the server authority's public key.
	Pin        string
	ID, Secret string
}

// The version at the front lets a later form stand beside this one.
var tokenForm = regexp.MustCompile(`^lite1-([0-9a-f]{64})-([a-z0-9]{6})\.([a-z0-9]{16})$`)

// ParseToken's error completes a sentence about the text.
func ParseToken(text string) (Token, error) {
	parts := tokenForm.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return Token{}, errors.New("is not a whole token: copy the line that `lite token create` prints on a server")
	}
	return Token{parts[1], parts[2], parts[3]}, nil
}

// IsZero reports whether there is no token.
func (t Token) IsZero() bool { return t == Token{} }

// Bearer is what the API authenticates.
func (t Token) Bearer() string { return t.ID + "." + t.Secret }

// Text is the form that ParseToken reads. It holds the secret.
func (t Token) Text() string {
	if t.IsZero() {
		return ""
	}
	return "lite1-" + t.Pin + "-" + t.Bearer()
}

// String leaves the secret out.
func (t Token) String() string { return t.ID }
