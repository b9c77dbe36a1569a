package signing

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// asPowerShell is what its > makes of a program's output.
func asPowerShell(text string) []byte {
	return []byte(must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))))
}

func TestKeysAsOpenSSLWritesThem(t *testing.T) {
	write := func(kind string, der []byte) string {
		file := filepath.Join(t.TempDir(), "key")
		if err := os.WriteFile(file, asPowerShell(string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))), 0o600); err != nil {
			t.Fatal(err)
		}
		return file
	}
	key := must(rsa.GenerateKey(rand.Reader, 2048))
	keys := must(ReadKeys([]string{write("PUBLIC KEY", must(x509.MarshalPKIXPublicKey(key.Public())))}))
	for kind, der := range map[string][]byte{
		"PRIVATE KEY": must(x509.MarshalPKCS8PrivateKey(key)), "RSA PRIVATE KEY": x509.MarshalPKCS1PrivateKey(key),
	} {
		signature := Decode(asPowerShell(must(must(ReadSigner(write(kind, der), nil)).Sign(Sum(nil))) + "\n"))
		if keys.Verify(Sum(nil), signature) == "" || keys.Verify(Sum([]byte("other")), signature) != "" {
			t.Errorf("%s: it must verify for its own data, and no other", kind)
		}
	}
	if _, err := ReadSigner(write("ENCRYPTED PRIVATE KEY", nil), nil); err == nil || !strings.Contains(err.Error(), "openssl pkey") {
		t.Errorf("with a passphrase: %v", err)
	}
}
