//go:build !core

package sops

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"filippo.io/age"
	"filippo.io/age/armor"

	"github.com/lite/lite/pkg/atomicfile"
)

func readIdentities(file string) ([]age.Identity, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	identities, err := age.ParseIdentities(bytes.NewReader(text))
	if err != nil { // which may quote the file
		return nil, fmt.Errorf("%s is not a file of age keys: give one as age-keygen writes it, with no passphrase", file)
	}
	return identities, nil
}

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
		identities, err := readIdentities(file)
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
	identities, err := readIdentities(file)
	if !errors.Is(err, fs.ErrNotExist) {
		return recipientsOf(identities), err
	}
	identity, err := age.GenerateX25519Identity()
	if err == nil {
		err = atomicfile.MkdirAll(filepath.Dir(file), 0o700)
	}
	if err != nil {
		return nil, err
	}
	recipient := identity.Recipient().String()
	return []string{recipient}, atomicfile.Write(file, fmt.Appendf(nil, "# public key: %s\n%s\n", recipient, identity), 0o600)
}
