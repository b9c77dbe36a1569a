//go:build linux

package ingress

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/lite/lite/pkg/ingress"
	"github.com/lite/lite/pkg/oneobject"
)

// secretWait is how long the ports stay closed at a start for want of the keys.
const secretWait = 2 * time.Second

// secretSource starts to follow a Secret. get returns nil while there is none.
type secretSource func(types.NamespacedName) (get func() *corev1.Secret, stop func())

func watchSecrets(ctx context.Context, client kubernetes.Interface, changed func()) secretSource {
	return func(name types.NamespacedName) (func() *corev1.Secret, func()) {
		ctx, stop := context.WithCancel(ctx)
		watch := oneobject.Start(ctx, client.CoreV1().RESTClient(), "secrets", name, &corev1.Secret{}, changed)
		known := time.Now().Add(secretWait)
		return func() *corev1.Secret {
			watch.Await(ctx, time.Until(known))
			return watch.Get()
		}, stop
	}
}

// certificates picks one by the name that a client asks for.
type certificates struct {
	source secretSource
	keys   map[types.NamespacedName]*key
	// fallback is self-signed, for the hosts that have none.
	fallback *tls.Certificate
	current  atomic.Pointer[choice]
}

// key is a Secret that is being followed. It keeps its last good certificate while the Secret holds a bad one.
type key struct {
	get         func() *corev1.Secret
	stop        func()
	read        *corev1.Secret
	certificate *tls.Certificate
	err         error
}

type choice struct {
	byHost map[string]*tls.Certificate
	uses   []use
}

// use is what became of an entry in an Ingress's tls.
type use struct {
	ingress.Certificate
	leaf *x509.Certificate
	err  error
}

func newCertificates(source secretSource) (*certificates, error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	// The dates hold whatever the clock says.
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "lite's Ingress has no certificate for this host"}, NotBefore: time.Unix(0, 0),
		NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC), ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	c := &certificates{source: source, fallback: &tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: private}}
	c.current.Store(&choice{})
	return c, err
}

// follow gives each host the first usable certificate that is wanted for it.
func (c *certificates) follow(wanted []ingress.Certificate) {
	keys := map[types.NamespacedName]*key{}
	for _, w := range wanted {
		if keys[w.Secret] == nil {
			keys[w.Secret] = c.keys[w.Secret]
		}
		if keys[w.Secret] == nil {
			get, stop := c.source(w.Secret)
			keys[w.Secret] = &key{get: get, stop: stop}
		}
	}
	for name, k := range c.keys {
		if keys[name] == nil {
			k.stop()
		}
	}
	c.keys = keys

	next := &choice{byHost: map[string]*tls.Certificate{}}
	for _, w := range wanted {
		k := keys[w.Secret]
		k.refresh()
		u := use{Certificate: w, err: k.err}
		for _, host := range w.Hosts {
			if k.certificate != nil && next.byHost[host] == nil {
				next.byHost[host], u.leaf = k.certificate, k.certificate.Leaf
			}
		}
		next.uses = append(next.uses, u)
	}
	c.current.Store(next)
}

func (k *key) refresh() {
	secret := k.get()
	if secret == nil {
		k.read, k.certificate, k.err = nil, nil, errors.New("does not exist: make it with `kubectl create secret tls`")
		return
	}
	if secret == k.read {
		return
	}
	k.read, k.err = secret, nil
	if pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey]); err != nil {
		k.err = fmt.Errorf("cannot be used: %w: give it a certificate in tls.crt and its key in tls.key, both in PEM", err)
	} else {
		k.certificate = &pair
	}
}

func (c *certificates) forClient(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	byHost := c.current.Load().byHost
	for _, name := range namesFor(hello.ServerName) {
		if found := byHost[name]; found != nil {
			return found, nil
		}
	}
	return c.fallback, nil
}

func (c *certificates) warnings() (all []string) {
	for _, u := range c.current.Load().uses {
		warn := func(what string) {
			all = append(all, fmt.Sprintf("the Ingress %s: its Secret %s %s", ingress.NameOf(u.Ingress), u.Secret.Name, what))
		}
		switch {
		case u.err != nil:
			warn(u.err.Error())
		case u.leaf == nil:
		case time.Now().After(u.leaf.NotAfter):
			warn(fmt.Sprintf("has a certificate that expired on %s: renew it", u.leaf.NotAfter.Format(time.DateOnly)))
		default:
			if i := slices.IndexFunc(u.Hosts, func(host string) bool {
				return host != "" && u.leaf.VerifyHostname(strings.Replace(host, "*", "any", 1)) != nil
			}); i >= 0 {
				warn(fmt.Sprintf("has a certificate that does not name %s: get one that does", u.Hosts[i]))
			}
		}
	}
	return all
}
