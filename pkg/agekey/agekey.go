// Package agekey reads and makes files of age keys.
package agekey

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"filippo.io/age"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/yamltext"
)

// Read reads a file that age-keygen wrote. It returns at least one key.
func Read(file string) ([]age.Identity, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	identities, err := age.ParseIdentities(yamltext.NewReader(f))
	if err != nil {
		// The library's error may quote the file.
		return nil, fmt.Errorf("%s holds no age key: give the file that `age-keygen` wrote, with no passphrase", file)
	}
	return identities, nil
}

// ParseRecipients reads public keys of either of age's kinds.
func ParseRecipients(text string) ([]age.Recipient, error) {
	return age.ParseRecipients(strings.NewReader(text)) //nolint:staticcheck // older releases of age-keygen make only classic keys
}

// keyPair is a key of either of age's kinds.
type keyPair[Public fmt.Stringer] interface {
	age.Identity
	fmt.Stringer
	Recipient() Public
}

// ReadOrMake generates a key if there is no file. It spares a link that leads nowhere, as that key may be on a disk that is not mounted.
func ReadOrMake[Public fmt.Stringer, Pair keyPair[Public]](file string, generate func() (Pair, error)) ([]age.Identity, error) {
	if _, err := os.Lstat(file); !errors.Is(err, fs.ErrNotExist) {
		return Read(file)
	}
	identity, err := generate()
	if err == nil {
		err = atomicfile.MkdirAll(filepath.Dir(file), 0o700)
	}
	if err != nil {
		return nil, err
	}
	text := fmt.Appendf(nil, "# public key: %s\n%s\n", identity.Recipient(), identity)
	return []age.Identity{identity}, atomicfile.Write(file, text, 0o600)
}
