package signing

import (
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/crypto/nacl/secretbox"
	"golang.org/x/crypto/scrypt"
)

// Signer has a private key.
type Signer struct{ key crypto.Signer }

// Sign takes a Sum, and returns base64.
func (s *Signer) Sign(sum []byte) (string, error) {
	signature, err := s.key.Sign(rand.Reader, sum, crypto.SHA256)
	return base64.StdEncoding.EncodeToString(signature), err
}

// ReadSigner reads cosign.key, for which it calls password, or a key in the clear as OpenSSL writes it.
func ReadSigner(file string, password func() ([]byte, error)) (*Signer, error) {
	text, err := readText(file)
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
	} else if block.Type == "ENCRYPTED PRIVATE KEY" || block.Headers["DEK-Info"] != "" {
		return nil, fmt.Errorf("%s is encrypted in OpenSSL's way: decrypt it with `openssl pkey`, and run `cosign import-key-pair`", file)
	}
	key, err := x509.ParsePKCS8PrivateKey(der)
	if err != nil {
		key, err = x509.ParseECPrivateKey(der)
	}
	if err != nil {
		key, err = x509.ParsePKCS1PrivateKey(der)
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
