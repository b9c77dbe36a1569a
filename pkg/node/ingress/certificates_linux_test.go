package ingress

import (
	"crypto/tls"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"

	"github.com/lite/lite/pkg/ingress"
	"github.com/lite/lite/test/harness/cached"
)

func TestCertificatesFollowTheirSecrets(t *testing.T) {
	secrets, watched := map[string]*corev1.Secret{}, 0
	issue := func(name, host string) {
		certificate, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		secrets[name] = &corev1.Secret{Data: map[string][]byte{corev1.TLSCertKey: certificate, corev1.TLSPrivateKeyKey: key}}
	}
	c, err := newCertificates(func(name types.NamespacedName) (func() *corev1.Secret, func()) {
		watched++
		return func() *corev1.Secret { return secrets[name.Name] }, func() { watched-- }
	})
	if err != nil {
		t.Fatal(err)
	}
	plan := ingress.In(cached.Objects(t, object("i", "",
		"tls: [{hosts: ['*.shop.test'], secretName: star}, {hosts: [till.shop.test], secretName: till}]"))).Plan()
	expect := func(host, want, warning string) {
		t.Helper()
		c.follow(plan.Certificates)
		got := "fallback"
		if found, _ := c.forClient(&tls.ClientHelloInfo{ServerName: host}); found != c.fallback {
			got = found.Leaf.DNSNames[0]
		}
		if got != want || !strings.Contains(fmt.Sprint(c.warnings()), warning) {
			t.Errorf("%s: got %s and %v, want %s and %q", host, got, c.warnings(), want, warning)
		}
	}
	issue("star", "*.shop.test")
	expect("till.shop.test", "*.shop.test", "its Secret till does not exist")
	issue("till", "till.shop.test")
	expect("TILL.shop.test", "till.shop.test", "[]")
	expect("shop.test", "fallback", "[]")
	secrets["till"] = &corev1.Secret{}
	expect("till.shop.test", "till.shop.test", "its Secret till cannot be used")
	issue("till", "other.test")
	expect("till.shop.test", "other.test", "does not name till.shop.test")
	if c.follow(nil); watched != 0 {
		t.Errorf("%d Secrets are still watched", watched)
	}
}
