package pki

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/lite/lite/pkg/atomicfile"
)

type leaf struct {
	path    string
	signer  AuthorityFiles
	subject pkix.Name
	usage   x509.ExtKeyUsage
	hosts   []string
}

func (l leaf) name() string { return strings.TrimSuffix(filepath.Base(l.path), ".pem") }

func (l leaf) load() (*x509.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(l.path, l.path)
	return pair.Leaf, err
}

// leaf writes a leaf, unless the one that is there will do.
func (i issuer) leaf(l leaf, signer authority) error {
	var previous time.Time
	old, err := l.load()
	if err == nil {
		if !i.rotate && !renewalDue(old.NotAfter, i.now) && signer.vouches(old) == nil && slices.Equal(hostsOf(old), canonical(l.hosts)) {
			return nil
		}
		previous = old.NotAfter
	} else if err := i.setAside(l.path, err); err != nil {
		return err
	}
	cert, key, err := signer.issue(l, nextExpiry(previous, i.now))
	if err != nil {
		return err
	}
	chain := []*x509.Certificate{cert}
	if l.usage == x509.ExtKeyUsageServerAuth {
		chain = append(chain, signer.chain()...)
	}
	if err := atomicfile.Write(l.path, append(encode(chain...), key...), 0o600); err != nil {
		return fmt.Errorf("writing a certificate: %w", err)
	}
	if old != nil {
		i.log.Info("reissued a certificate", "name", l.name(), "expires", cert.NotAfter.Format(time.DateOnly))
	}
	return nil
}

// issue makes a key, in PEM form, and its certificate.
func (a authority) issue(l leaf, expires time.Time) (*x509.Certificate, []byte, error) {
	key, keyData, err := newKey()
	if err != nil {
		return nil, nil, err
	}
	cert, err := a.certify(l, key.Public(), expires)
	return cert, keyData, err
}

func (a authority) certify(l leaf, key crypto.PublicKey, expires time.Time) (*x509.Certificate, error) {
	template := &x509.Certificate{
		Subject:   l.subject,
		NotBefore: beginning, NotAfter: expires,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{l.usage}, BasicConstraintsValid: true,
	}
	for _, host := range canonical(l.hosts) {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	cert, err := a.sign(template, key)
	if err != nil {
		return nil, err
	}
	if err := a.vouches(cert); err != nil {
		return nil, fmt.Errorf("%s cannot vouch for %s: %w: use an authority without that constraint",
			l.signer.Cert, l.subject.CommonName, err)
	}
	return cert, nil
}

// canonical sorts hosts, and spells each address in one way.
func canonical(hosts []string) []string {
	hosts = slices.Clone(hosts)
	for i, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			hosts[i] = ip.String()
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

func hostsOf(cert *x509.Certificate) []string {
	hosts := slices.Clone(cert.DNSNames)
	for _, ip := range cert.IPAddresses {
		hosts = append(hosts, ip.String())
	}
	return canonical(hosts)
}

// Hosts are those that the serving certificate covers, or none if it cannot be read.
func (f Files) Hosts() []string {
	cert, err := leaf{path: f.Serving}.load()
	if err != nil {
		return nil
	}
	return hostsOf(cert)
}

// Covers reports whether a client that knows the API by this name or address accepts its certificate.
func (f Files) Covers(host string) bool {
	cert, err := leaf{path: f.Serving}.load()
	return err == nil && cert.VerifyHostname(host) == nil
}
