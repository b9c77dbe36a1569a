package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/lite/lite/pkg/atomicfile"
)

// A device without a battery boots in 1970 and jumps to today later, so
// validity starts before any clock does and is counted from no earlier than
// this code was written.
var (
	beginning   = time.Date(1969, 12, 31, 0, 0, 0, 0, time.UTC)
	earliestNow = time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC)
	noExpiry    = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC) // RFC 5280, 4.1.2.5
)

const (
	leafLifetime = 10 * 365 * 24 * time.Hour
	renewWithin  = leafLifetime / 2
)

type issuer struct {
	now         time.Time
	log         *slog.Logger
	established bool // the first start got past making keys
}

type authority struct {
	cert *x509.Certificate
	key  crypto.Signer
}

type leaf struct {
	path    string
	signer  authority
	subject pkix.Name
	usage   x509.ExtKeyUsage
	hosts   []string
}

// key loads a key that cannot be replaced, or makes it at the first start.
func (i issuer) key(path string) (crypto.Signer, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) && !i.established {
		key, data, err := newKey()
		if err != nil {
			return nil, err
		}
		return key, atomicfile.Write(path, data, 0o600)
	}
	if err == nil {
		var parsed crypto.PrivateKey
		if parsed, err = keyutil.ParsePrivateKeyPEM(data); err == nil {
			return parsed.(crypto.Signer), nil // RSA or ECDSA
		}
	}
	return nil, fmt.Errorf("cannot load the key %s: %w: put it back from a backup, or move %s away to get new keys, which ends every kubeconfig and token", path, err, filepath.Dir(path))
}

func (i issuer) authority(files AuthorityFiles, name string) (authority, error) {
	key, err := i.key(files.Key)
	if err != nil {
		return authority{}, err
	}
	if pair, err := tls.LoadX509KeyPair(files.Cert, files.Key); err == nil {
		return authority{pair.Leaf, key}, nil
	} else if err := i.setAside(files.Cert, err); err != nil {
		return authority{}, err
	}
	// With the same name and key, a new certificate vouches for the old leaves.
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: beginning, NotAfter: noExpiry,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		IsCA:     true, BasicConstraintsValid: true,
	}
	cert, data, err := authority{template, key}.sign(template, key.Public())
	if err != nil {
		return authority{}, err
	}
	return authority{cert, key}, atomicfile.Write(files.Cert, data, 0o600)
}

func (i issuer) leaf(l leaf) error {
	now := i.now
	if now.Before(earliestNow) {
		now = earliestNow
	}
	template := &x509.Certificate{
		Subject:   l.subject,
		NotBefore: beginning, NotAfter: now.Add(leafLifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{l.usage}, BasicConstraintsValid: true,
	}
	for _, host := range slices.Compact(slices.Sorted(slices.Values(l.hosts))) {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	if pair, err := tls.LoadX509KeyPair(l.path, l.path); err != nil {
		if err := i.setAside(l.path, err); err != nil {
			return err
		}
	} else if old := pair.Leaf; old.CheckSignatureFrom(l.signer.cert) == nil &&
		old.NotAfter.After(now.Add(renewWithin)) &&
		slices.Equal(old.DNSNames, template.DNSNames) &&
		slices.EqualFunc(old.IPAddresses, template.IPAddresses, net.IP.Equal) {
		return nil
	}
	key, keyData, err := newKey()
	if err != nil {
		return err
	}
	_, certData, err := l.signer.sign(template, key.Public())
	if err != nil {
		return err
	}
	return atomicfile.Write(l.path, append(certData, keyData...), 0o600)
}

// setAside keeps a file that failed to load, for whoever looks into it.
func (i issuer) setAside(path string, cause error) error {
	if errors.Is(cause, fs.ErrNotExist) {
		return nil
	}
	if errors.Is(cause, fs.ErrPermission) {
		return fmt.Errorf("%w: run lite as the owner of the data directory", cause)
	}
	i.log.Warn("reissuing a damaged certificate", "file", path, "kept", path+".damaged", "err", cause)
	return os.Rename(path, path+".damaged")
}

func (a authority) sign(template *x509.Certificate, public crypto.PublicKey) (*x509.Certificate, []byte, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, a.cert, public, a.key)
	if err != nil {
		return nil, nil, fmt.Errorf("signing the certificate of %s: %w", template.Subject.CommonName, err)
	}
	cert, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, nil, err
	}
	data, err := certutil.EncodeCertificates(cert)
	return cert, data, err
}

func newKey() (crypto.Signer, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	data, err := keyutil.MarshalPrivateKeyToPEM(key)
	return key, data, err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
