// Package signing makes and verifies signatures with the keys of cosign, offline.
package signing

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/lite/lite/pkg/yamltext"
)

// Keys are the public keys of which any may have signed something.
type Keys []Key

// Key is ECDSA or RSA, over SHA-256 as in cosign.
type Key struct {
	ID     string
	public crypto.PublicKey
}

// ReadKeys reads files in PEM, as cosign.pub is.
func ReadKeys(files []string) (keys Keys, _ error) {
	for _, file := range files {
		text, err := readText(file)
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

// Verify returns the ID of the key that has signed a hash, or "".
func (keys Keys) Verify(sum, signature []byte) string {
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

// Decode takes base64, or what the option --bundle of cosign 2 or 3 writes.
func Decode(text []byte) []byte {
	text, _ = io.ReadAll(yamltext.NewReader(bytes.NewReader(text))) // what is left does not verify
	var bundle struct {
		Base64Signature  []byte
		MessageSignature struct{ Signature []byte }
	}
	if json.Unmarshal(text, &bundle) == nil {
		return append(bundle.Base64Signature, bundle.MessageSignature.Signature...)
	}
	signature, _ := base64.StdEncoding.DecodeString(strings.TrimSpace(string(text))) // nor does this
	return signature
}

// Sum is the hash that is signed.
func Sum(data []byte) []byte {
	sum := sha256.Sum256(data)
	return sum[:]
}

// readText also takes what an editor on Windows has saved.
func readText(file string) ([]byte, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(yamltext.NewReader(bytes.NewReader(text)))
}
