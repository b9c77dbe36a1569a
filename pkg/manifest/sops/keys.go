//go:build !core

package sops

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"filippo.io/age"
	"filippo.io/age/armor"

	"github.com/lite/lite/pkg/agekey"
)

func recipientsOf(identities []age.Identity) (recipients []string) {
	for _, identity := range identities {
		switch identity := identity.(type) {
		case *age.X25519Identity:
			recipients = append(recipients, identity.Recipient().String())
		case *age.HybridIdentity:
			recipients = append(recipients, identity.Recipient().String())
		}
	}
	return recipients
}

// WithKeyFile unlocks files with the age keys in a file, which it reads each time.
func WithKeyFile(file string) Unlock {
	return func(stanzas []Stanza) ([]byte, error) {
		identities, err := agekey.Read(file)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("it is encrypted, and this device has no age key: copy one to %s, "+
				"or make one with `lite manifests age-key` and encrypt the file to that", file)
		} else if err != nil {
			return nil, fmt.Errorf("it is encrypted, and the age key cannot be read: %w", err)
		}
		for _, stanza := range stanzas {
			if plain, err := age.Decrypt(armor.NewReader(strings.NewReader(stanza.Key)), identities...); err == nil {
				if key, err := io.ReadAll(io.LimitReader(plain, 64)); err == nil && len(key) > 0 {
					return key, nil
				}
			}
		}
		return nil, fmt.Errorf("it is not encrypted to this device's age key: add the recipient %.70s, and run `sops updatekeys`",
			strings.Join(recipientsOf(identities), " or "))
	}
}

// Recipients returns the public halves of the keys in a file. It makes a key if there is no file.
func Recipients(file string) ([]string, error) {
	identities, err := agekey.ReadOrMake(file, age.GenerateX25519Identity) //nolint:staticcheck // the kind that every release of sops takes
	return recipientsOf(identities), err
}
