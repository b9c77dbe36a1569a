//go:build core

package sops

import "errors"

// WithKeyFile unlocks nothing in this build.
func WithKeyFile(string) Unlock {
	return func([]Stanza) ([]byte, error) {
		return nil, errors.New("it is encrypted, and only the full build decrypts: use that")
	}
}
