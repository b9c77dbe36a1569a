package encryption

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"os"
	"slices"
)

// Fixed returns the transformer of the keyring at path, for a store that other
// servers use too. It is replaced, and not changed. With no keyring, it encrypts nothing.
func Fixed(path string, store Store) (*Encryption, error) {
	ring, err := readKeyring(path)
	return fixed(ring, store), err
}

// Parse is Fixed for the text of a keyring.
func Parse(text []byte, store Store) (*Encryption, error) {
	ring, err := sharedKeyring(text)
	return fixed(ring, store), err
}

func fixed(ring keyring, store Store) *Encryption {
	ring.plaintext = ring.plaintext || len(ring.keys) == 0
	e := &Encryption{store: store, purge: func(context.Context) error { return nil }}
	e.use(ring)
	return e
}

func sharedKeyring(text []byte) (keyring, error) {
	if len(text) == 0 {
		return keyring{plaintext: true}, nil
	}
	ring, ok := parseKeyring(text)
	if !ok {
		return ring, errors.New("the cluster's " + FileName + " in the datastore is damaged: restore the database")
	}
	return ring, nil
}

// Is reports whether a Fixed one has the keys of a text.
func (e *Encryption) Is(text []byte) bool {
	ring, _ := parseKeyring(text)
	return slices.Equal(ring.keys, e.ring.keys)
}

// Rewrite moves every Secret to the newest key of a Fixed one.
func (e *Encryption) Rewrite(ctx context.Context) error {
	if len(e.ring.keys) == 0 || e.ring.settled() {
		return nil
	}
	return e.rewrite(ctx)
}

// WithNewKey returns the text of a keyring, which may be empty, with a new key that writes.
func WithNewKey(text []byte) ([]byte, error) {
	ring, err := sharedKeyring(text)
	if err != nil {
		return nil, err
	}
	ring.keys = append([]key{newKey()}, ring.keys...)
	return ring.text()
}

// HeldBy reports whether another EncryptionConfiguration has the key that writes in the keyring at path.
func HeldBy(file, path string) bool {
	ring, _ := readKeyring(path)
	text, _ := os.ReadFile(file) // upstream reports one that cannot be read
	return len(ring.keys) > 0 && bytes.Contains(text, []byte(base64.StdEncoding.EncodeToString(ring.keys[0].secret[:])))
}
