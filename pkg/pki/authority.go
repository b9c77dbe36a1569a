package pki

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	certutil "k8s.io/client-go/util/cert"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/ioerr"
)

// An authority is lite's own, or one that the user has put in its place.
type authority struct {
	// bundle is what the certificate file holds. The first is the authority's own.
	bundle []*x509.Certificate
	key    crypto.Signer
}

func (a authority) cert() *x509.Certificate { return a.bundle[0] }

func (f AuthorityFiles) name() string { return strings.TrimSuffix(filepath.Base(f.Cert), ".crt") }

// load reads an authority, and changes nothing.
func (f AuthorityFiles) load() (a authority, err error) {
	a.key, err = loadKey(f.Key)
	if err != nil {
		return a, err
	}
	a.bundle, err = certutil.CertsFromFile(f.Cert)
	if err != nil {
		return a, ioerr.Explain(err)
	}
	return a, a.check(f)
}

func (a authority) check(files AuthorityFiles) error {
	cert := a.cert()
	if public, ok := a.key.Public().(interface{ Equal(crypto.PublicKey) bool }); !ok || !public.Equal(cert.PublicKey) {
		return fmt.Errorf("the first certificate in %s is not that of the key %s: put a matching pair there, "+
			"or delete the certificate to have lite make one for the key", files.Cert, files.Key)
	}
	// Upstream publishes the whole file to every namespace.
	if data, _ := os.ReadFile(files.Cert); bytes.Contains(data, []byte("PRIVATE KEY-----")) {
		return fmt.Errorf("%s is public and holds a private key: leave only certificates in it", files.Cert)
	}
	if !cert.IsCA || cert.KeyUsage != 0 && cert.KeyUsage&x509.KeyUsageCertSign == 0 {
		return fmt.Errorf("%s may not sign certificates: use one with CA:TRUE and the key usage keyCertSign", files.Cert)
	}
	return nil
}

// authority loads an authority, or makes it. It never replaces a certificate that can be read.
func (i issuer) authority(files AuthorityFiles) (a authority, err error) {
	if !i.established && exists(files.Cert) && !exists(files.Key) {
		return a, fmt.Errorf("%s has no key: put it in %s, or delete the certificate to have lite make its own authority",
			files.Cert, files.Key)
	}
	a.key, err = i.key(files.Key)
	if err != nil {
		return a, err
	}
	a.bundle, err = certutil.CertsFromFile(files.Cert)
	if err == nil {
		err = a.check(files)
	} else if err = i.setAside(files.Cert, err); err == nil {
		a, err = selfSign(files, a.key)
	}
	if err != nil {
		return a, err
	}
	return a, atomicfile.Write(files.Signer, encode(a.cert()), 0o600)
}

// selfSign makes the certificate of a key. With the same name and key as a
// lost one, it vouches for the old leaves.
func selfSign(files AuthorityFiles, key crypto.Signer) (authority, error) {
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "lite-" + files.name()},
		NotBefore: beginning, NotAfter: noExpiry,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		IsCA:     true, BasicConstraintsValid: true,
	}
	cert, err := authority{[]*x509.Certificate{template}, key}.sign(template, key.Public())
	if err != nil {
		return authority{}, err
	}
	return authority{[]*x509.Certificate{cert}, key}, atomicfile.Write(files.Cert, encode(cert), 0o600)
}

// ReplaceClientCA ends every client certificate that there is. The old authority
// is kept beside the new. Rotate must follow, or else a start. No server may run.
func (f Files) ReplaceClientCA() error {
	files := f.ClientCA
	_, key, err := newKey()
	if err != nil {
		return err
	}
	for _, path := range []string{files.Cert, files.Key} {
		old, err := os.ReadFile(path)
		if err == nil {
			err = atomicfile.Write(path+".replaced", old, 0o600)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	// A key without a certificate gets one, so a crash in between does no harm.
	if err := hostfs.Remove(files.Cert); err != nil {
		return err
	}
	if err := atomicfile.Sync(f.dir); err != nil {
		return err
	}
	return atomicfile.Write(files.Key, key, 0o600)
}

func (a authority) sign(template *x509.Certificate, public crypto.PublicKey) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, a.cert(), public, a.key)
	if err != nil {
		return nil, fmt.Errorf("signing the certificate of %s: %w", template.Subject.CommonName, err)
	}
	return x509.ParseCertificate(der)
}

// vouches checks a leaf's signature, names and usage, whatever the time.
func (a authority) vouches(cert *x509.Certificate) error {
	roots := x509.NewCertPool()
	roots.AddCert(a.cert())
	_, err := cert.Verify(x509.VerifyOptions{
		Roots: roots, KeyUsages: cert.ExtKeyUsage, CurrentTime: later(cert.NotBefore, a.cert().NotBefore),
	})
	return err
}

// trusts reports whether other, or one above it, is in this authority's bundle.
func (a authority) trusts(other authority) bool {
	return slices.ContainsFunc(a.bundle, func(trusted *x509.Certificate) bool {
		return bytes.Equal(trusted.RawSubjectPublicKeyInfo, other.cert().RawSubjectPublicKeyInfo) ||
			other.cert().CheckSignatureFrom(trusted) == nil
	})
}

// chain follows a serving certificate: the authority's own, for an agent that has
// only its hash, and the intermediates, for a client that trusts only a root.
func (a authority) chain() []*x509.Certificate {
	return slices.DeleteFunc(slices.Clone(a.bundle), func(c *x509.Certificate) bool {
		return c != a.cert() && bytes.Equal(c.RawIssuer, c.RawSubject)
	})
}

func encode(certs ...*x509.Certificate) []byte {
	data, _ := certutil.EncodeCertificates(certs...) // it writes to memory
	return data
}
