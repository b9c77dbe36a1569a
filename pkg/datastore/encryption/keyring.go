package encryption

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiserverv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"
	"k8s.io/apiserver/pkg/storage/value/encrypt/secretbox"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/ioerr"
)

// FileName is the keyring's name in the directory of keys.
const FileName = "secrets-encryption.json"

// Path returns where a data directory keeps its keyring.
func Path(dir datadir.Dir) string { return filepath.Join(dir.PKI(), FileName) }

const (
	// providerPrefix is what upstream puts before a key's name in each value.
	// secretbox needs no AES instructions and, unlike AES-GCM, no rotation after
	// a number of writes.
	providerPrefix = "k8s:enc:secretbox:v1:"
	keyNamePrefix  = "lite-"
)

type key struct {
	name   string
	secret [32]byte
}

func newKey() key {
	var k key
	id := make([]byte, 4)
	_, _ = rand.Read(id) // crypto/rand does not return errors.
	_, _ = rand.Read(k.secret[:])
	k.name = keyNamePrefix + hex.EncodeToString(id)
	return k
}

// keyring lists the ways in which a stored Secret may be encoded. The first key
// is the one that writes.
type keyring struct {
	keys      []key
	plaintext bool
}

// settled reports whether every Secret is known to be under the first key.
func (r keyring) settled() bool { return len(r.keys) == 1 && !r.plaintext }

func (r keyring) transformer() value.Transformer {
	var transformers []value.PrefixTransformer
	for _, k := range r.keys {
		transformers = append(transformers, value.PrefixTransformer{
			Prefix:      []byte(providerPrefix + k.name + ":"),
			Transformer: secretbox.NewSecretboxTransformer(k.secret),
		})
	}
	if r.plaintext {
		transformers = append(transformers, value.PrefixTransformer{Transformer: identity.NewEncryptCheckTransformer()})
	}
	return value.NewPrefixTransformers(errors.New("it is encrypted with a key that "+FileName+" does not hold"), transformers...)
}

// The file is an upstream EncryptionConfiguration, so other tools can use it.
func (r keyring) text() ([]byte, error) {
	box := &apiserverv1.SecretboxConfiguration{}
	for _, k := range r.keys {
		box.Keys = append(box.Keys, apiserverv1.Key{Name: k.name, Secret: base64.StdEncoding.EncodeToString(k.secret[:])})
	}
	providers := []apiserverv1.ProviderConfiguration{{Secretbox: box}}
	if r.plaintext {
		providers = append(providers, apiserverv1.ProviderConfiguration{Identity: &apiserverv1.IdentityConfiguration{}})
	}
	data, err := json.MarshalIndent(apiserverv1.EncryptionConfiguration{
		TypeMeta:  metav1.TypeMeta{APIVersion: "apiserver.config.k8s.io/v1", Kind: "EncryptionConfiguration"},
		Resources: []apiserverv1.ResourceConfiguration{{Resources: []string{"secrets"}, Providers: providers}},
	}, "", "  ")
	return append(data, '\n'), err
}

func (r keyring) write(path string) error {
	data, err := r.text()
	if err != nil {
		return err
	}
	if err := atomicfile.Write(path, data, 0o600); err != nil {
		return fmt.Errorf("saving the keys that encrypt Secrets: %w", err)
	}
	return nil
}

// readKeyring returns a keyring without keys if there is no file.
func readKeyring(path string) (keyring, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return keyring{}, nil
	}
	if err != nil {
		return keyring{}, fmt.Errorf("reading the keys that encrypt Secrets: %w", ioerr.Explain(err))
	}
	r, ok := parseKeyring(data)
	if !ok {
		return keyring{}, lostKeys(path, "is damaged")
	}
	return r, nil
}

func parseKeyring(data []byte) (r keyring, ok bool) {
	var config apiserverv1.EncryptionConfiguration
	if json.Unmarshal(data, &config) != nil || len(config.Resources) != 1 {
		return r, false
	}
	for _, provider := range config.Resources[0].Providers {
		if provider.Identity != nil {
			r.plaintext = true
			continue
		}
		if provider.Secretbox == nil {
			return r, false
		}
		for _, k := range provider.Secretbox.Keys {
			secret, err := base64.StdEncoding.DecodeString(k.Secret)
			if err != nil || len(secret) != 32 {
				return r, false
			}
			r.keys = append(r.keys, key{k.Name, [32]byte(secret)})
		}
	}
	return r, len(r.keys) > 0
}

func lostKeys(path, problem string) error {
	return fmt.Errorf("%s %s, and Secrets cannot be read without it: copy pki/%s out of the newest backup, or restore that backup",
		path, problem, FileName)
}

// Adopt lets the keyring at path read a database that comes from the time of
// the keyring at older. Either file may be absent. The next Open moves every
// Secret to the current key.
func Adopt(path, older string) error {
	current, err := readKeyring(path)
	if err != nil {
		return err
	}
	old, err := readKeyring(older)
	if err != nil {
		return err
	}
	for _, k := range old.keys {
		if !slices.Contains(current.keys, k) {
			current.keys = append(current.keys, k)
		}
	}
	if len(current.keys) == 0 {
		return nil
	}
	current.plaintext = true
	return current.write(path)
}

// Reader reads stored objects with the keys in a file, of which there may be none. It writes nothing.
func Reader(path string) (value.Transformer, error) {
	ring, err := readKeyring(path)
	ring.plaintext = true
	return ring.transformer(), err
}
