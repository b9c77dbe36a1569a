package pki

import (
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"net/netip"
	"time"

	certutil "k8s.io/client-go/util/cert"
)

// KeyHash names a public key, given in DER form.
func KeyHash(publicKeyInfo []byte) string {
	sum := sha256.Sum256(publicKeyInfo)
	return hex.EncodeToString(sum[:])
}

// Pin is the KeyHash of the server authority, so it outlasts a new certificate for that.
func (f Files) Pin() (string, error) {
	bundle, err := certutil.CertsFromFile(f.ServerCA.Cert)
	if err != nil {
		return "", err
	}
	return KeyHash(bundle[0].RawSubjectPublicKeyInfo), nil
}

// AgentCertificates are all that an agent needs beside its key, in PEM form.
type AgentCertificates struct{ Client, Serving, ServerCA, ClientCA []byte }

// CertifyAgent vouches for a key that is kept elsewhere. Nothing proves that an address is the agent's, or will stay so.
// So the serving certificate is from the client authority, which no kubeconfig and no pod trusts: it cannot pass for a server's.
func (f Files) CertifyAgent(
	key crypto.PublicKey, subject pkix.Name, addresses []netip.Addr, now time.Time,
) (c AgentCertificates, err error) {
	clientCA, err := f.ClientCA.load()
	if err != nil {
		return c, err
	}
	serverCA, err := f.ServerCA.load()
	if err != nil {
		return c, err
	}
	expires := nextExpiry(time.Time{}, now)
	client, err := clientCA.certify(leaf{signer: f.ClientCA, subject: subject, usage: x509.ExtKeyUsageClientAuth}, key, expires)
	if err != nil {
		return c, err
	}
	kubelet := leaf{signer: f.ClientCA, subject: subject, usage: x509.ExtKeyUsageServerAuth}
	for _, address := range addresses {
		kubelet.hosts = append(kubelet.hosts, address.String())
	}
	serving, err := clientCA.certify(kubelet, key, expires)
	if err != nil {
		return c, err
	}
	return AgentCertificates{
		Client: encode(client), Serving: encode(serving),
		ServerCA: encode(serverCA.bundle...), ClientCA: encode(clientCA.bundle...),
	}, nil
}

// OwnKey loads a key, or makes it if there never was one.
func OwnKey(path string) (crypto.Signer, error) { return issuer{}.key(path) }

// RenewalDue reports whether half of a leaf's life is over.
func RenewalDue(cert *x509.Certificate, now time.Time) bool { return renewalDue(cert.NotAfter, now) }
