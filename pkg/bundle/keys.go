package bundle

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/crypto/nacl/secretbox"
	"golang.org/x/crypto/scrypt"
)

// Keys are the public keys of which any may have signed a bundle.
type Keys []Key

// Key is ECDSA or RSA, over SHA-256 as in cosign.
type Key struct {
	ID     string
	public crypto.PublicKey
}

// ReadKeys reads files in PEM, as cosign.pub is.
func ReadKeys(files []string) (keys Keys, _ error) {
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		before := len(keys)
		for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
			if strings.Contains(block.Type, "PRIVATE") {
				return nil, fmt.Errorf("%s is a private key, which no device should have: give it cosign.pub", file)
			}
			public, _ := x509.ParsePKIXPublicKey(block.Bytes) // nil is of no kind
			if !isSupported(public) {
				return nil, fmt.Errorf("%s is not an ECDSA or RSA public key: make one with `cosign generate-key-pair`", file)
			}
			keys = append(keys, Key{fmt.Sprintf("%.8x", sha256.Sum256(block.Bytes)), public})
		}
		if len(keys) == before {
			return nil, fmt.Errorf("%s holds no key in PEM: give the cosign.pub of `cosign generate-key-pair`", file)
		}
	}
	return keys, nil
}

func isSupported(public crypto.PublicKey) bool {
	switch public.(type) {
	case *ecdsa.PublicKey, *rsa.PublicKey:
		return true
	}
	return false
}

// Has reports whether a key has this ID.
func (keys Keys) Has(id string) bool {
	return slices.ContainsFunc(keys, func(k Key) bool { return k.ID == id })
}

// signer returns the ID of the key that has signed a hash, or "".
func (keys Keys) signer(sum, signature []byte) string {
	for _, key := range keys {
		switch public := key.public.(type) {
		case *ecdsa.PublicKey:
			if ecdsa.VerifyASN1(public, sum, signature) {
				return key.ID
			}
		case *rsa.PublicKey:
			if rsa.VerifyPKCS1v15(public, crypto.SHA256, sum, signature) == nil {
				return key.ID
			}
		}
	}
	return ""
}

func sumOf(data []byte) []byte {
	sum := sha256.Sum256(data)
	return sum[:]
}

// Signer signs bundles.
type Signer struct{ key crypto.Signer }

// sign returns base64.
func (s *Signer) sign(sum []byte) (string, error) {
	signature, err := s.key.Sign(rand.Reader, sum, crypto.SHA256)
	return base64.StdEncoding.EncodeToString(signature), err
}

// ReadSigner reads cosign.key, for which it calls password, or a key in the clear as OpenSSL writes it.
func ReadSigner(file string, password func() ([]byte, error)) (*Signer, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	block, rest := pem.Decode(text)
	if block != nil && block.Type == "EC PARAMETERS" {
		block, _ = pem.Decode(rest)
	}
	if block == nil || !strings.Contains(block.Type, "PRIVATE") {
		return nil, fmt.Errorf("%s is not a private key: give the cosign.key of `cosign generate-key-pair`", file)
	}
	der := block.Bytes
	if block.Type == "ENCRYPTED SIGSTORE PRIVATE KEY" || block.Type == "ENCRYPTED COSIGN PRIVATE KEY" {
		if der, err = unseal(der, password); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	key, err := x509.ParsePKCS8PrivateKey(der)
	if err != nil {
		key, err = x509.ParseECPrivateKey(der)
	}
	if signer, ok := key.(crypto.Signer); err == nil && ok && isSupported(signer.Public()) {
		return &Signer{signer}, nil
	}
	return nil, fmt.Errorf("%s is not an ECDSA or RSA key that lite reads: make one with `cosign generate-key-pair`", file)
}

func unseal(text []byte, password func() ([]byte, error)) ([]byte, error) {
	var sealed struct {
		KDF struct {
			Params struct{ N, R, P int }
			Salt   []byte
		}
		Cipher     struct{ Nonce []byte }
		Ciphertext []byte
	}
	if json.Unmarshal(text, &sealed) != nil || len(sealed.Cipher.Nonce) != 24 {
		return nil, errors.New("the key is damaged")
	}
	secret, err := password()
	if err != nil {
		return nil, err
	}
	cost := sealed.KDF.Params
	key, err := scrypt.Key(secret, sealed.KDF.Salt, cost.N, cost.R, cost.P, 32)
	if err != nil {
		return nil, err
	}
	der, ok := secretbox.Open(nil, sealed.Ciphertext, (*[24]byte)(sealed.Cipher.Nonce), (*[32]byte)(key))
	if !ok {
		return nil, errors.New("the password is wrong: type it again, or set COSIGN_PASSWORD")
	}
	return der, nil
}
