package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"k8s.io/client-go/util/keyutil"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/ioerr"
)

// key loads a key that cannot be replaced, or makes it at the first start.
func (i issuer) key(path string) (crypto.Signer, error) {
	if i.established || exists(path) {
		return loadKey(path)
	}
	key, data, err := newKey()
	if err != nil {
		return nil, err
	}
	return key, atomicfile.Write(path, data, 0o600)
}

func loadKey(path string) (crypto.Signer, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrPermission) {
		return nil, notOwner(err)
	} else if ioerr.Unread(err) {
		return nil, fmt.Errorf("cannot read a key: %w", ioerr.Explain(err))
	}
	if err == nil {
		var parsed crypto.PrivateKey
		parsed, err = keyutil.ParsePrivateKeyPEM(data)
		if err == nil {
			if key, ok := parsed.(crypto.Signer); ok {
				return key, nil
			}
			err = errors.New("this kind of key cannot sign")
		}
	}
	return nil, fmt.Errorf("cannot load the key %s: %w: put it back from a backup, unencrypted, or move %s away to get new keys, "+
		"which ends every kubeconfig and token", path, err, filepath.Dir(path))
}

func notOwner(err error) error {
	return fmt.Errorf("%w: the file must belong to the owner of the data directory, and lite must run as that user or as root", err)
}

func newKey() (crypto.Signer, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	data, err := keyutil.MarshalPrivateKeyToPEM(key)
	return key, data, err
}

// setAside keeps a file that failed to load, for whoever looks into it.
func (i issuer) setAside(path string, cause error) error {
	if errors.Is(cause, fs.ErrNotExist) {
		return nil
	}
	if errors.Is(cause, fs.ErrPermission) {
		return notOwner(cause)
	}
	// A directory in its place is as good as damage, but a file that could not be read may be whole.
	if ioerr.Unread(cause) && !errors.Is(cause, syscall.EISDIR) {
		return fmt.Errorf("cannot read a certificate: %w", ioerr.Explain(cause))
	}
	i.log.Warn("reissuing a damaged certificate", "file", path, "kept", path+".damaged", "err", cause)
	return os.Rename(path, path+".damaged")
}
