package node

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/aes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"fmt"
	"io"
	"math/big"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/k3s-io/kine/pkg/drivers"
	kinesqlite "github.com/k3s-io/kine/pkg/drivers/sqlite"
	kine "github.com/k3s-io/kine/pkg/server"
	"github.com/sirupsen/logrus"
	jose "gopkg.in/go-jose/go-jose.v2"
	"gopkg.in/go-jose/go-jose.v2/jwt"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apiserver/pkg/storage/value"
	aescbc "k8s.io/apiserver/pkg/storage/value/encrypt/aes"
	"k8s.io/client-go/kubernetes/scheme"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/yaml"

	h "github.com/lite/lite/test/harness"
)

// k3sDir is a data directory as k3s lays it out. kine's own driver writes its database.
type k3sDir struct {
	t       *testing.T
	path    string
	backend kine.Backend
	stop    func()
	secrets value.Transformer
	// kubeconfig and token are what its users have.
	kubeconfig, token string
}

func newK3sDir(t *testing.T, path string) *k3sDir {
	d := &k3sDir{t: t, path: path}
	key := bytes.Repeat([]byte("k"), 32)
	d.write("server/cred/encryption-config.json", `{"kind": "EncryptionConfiguration", "apiVersion": "apiserver.config.k8s.io/v1",
		"resources": [{"resources": ["secrets"], "providers": [
		{"aescbc": {"keys": [{"name": "aescbckey", "secret": "`+base64.StdEncoding.EncodeToString(key)+`"}]}}, {"identity": {}}]}]}`)
	d.secrets = value.NewPrefixTransformers(nil, value.PrefixTransformer{
		Prefix: []byte("k8s:enc:aescbc:v1:aescbckey:"), Transformer: aescbc.NewCBCTransformer(h.Must(aes.NewCipher(key))),
	})
	d.writeKeys()

	logrus.SetOutput(io.Discard)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	var err error
	_, d.backend, err = kinesqlite.New(ctx, &running, &drivers.Config{
		DataSourceName: d.write("server/db/state.db", "") + "?_journal_mode=WAL&_busy_timeout=30000", CompactBatchSize: 1000, PollBatchSize: 500,
	})
	if err == nil {
		err = d.backend.Start(ctx)
	}
	if err != nil {
		t.Fatal(err)
	}
	d.stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(d.stop)
	return d
}

func (d *k3sDir) write(name, content string) string {
	return h.WriteFile(d.t, d.path+"/"+name, content)
}

func (d *k3sDir) writeKeys() {
	pemOf := func(c *x509.Certificate) string { return string(h.Must(certutil.EncodeCertificates(c))) }
	newKey := func() (*ecdsa.PrivateKey, string) {
		key := h.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
		return key, string(h.Must(keyutil.MarshalPrivateKeyToPEM(key)))
	}
	var authority, admin, adminKey string
	for _, name := range []string{"server", "client", "request-header"} {
		key, keyText := newKey()
		cert := h.Must(certutil.NewSelfSignedCACert(certutil.Config{CommonName: "k3s-" + name + "-ca@1700000000"}, key))
		d.write("server/tls/"+name+"-ca.key", keyText)
		switch path := d.write("server/tls/"+name+"-ca.crt", pemOf(cert)); name {
		case "server":
			authority = path
		case "client":
			leaf, leafText := newKey()
			der := h.Must(x509.CreateCertificate(rand.Reader, &x509.Certificate{
				SerialNumber: big.NewInt(2), Subject: pkix.Name{CommonName: "system:admin", Organization: []string{"system:masters"}},
				NotBefore: cert.NotBefore, NotAfter: cert.NotAfter, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
			}, cert, leaf.Public(), key))
			admin = d.write("server/tls/client-admin.crt", pemOf(h.Must(x509.ParseCertificate(der))))
			adminKey = d.write("server/tls/client-admin.key", leafText)
		}
	}
	d.kubeconfig = d.write("server/cred/admin.kubeconfig", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: default,
  clusters: [{name: default, cluster: {server: "https://127.0.0.1:6443", certificate-authority: %s}}],
  users: [{name: default, user: {client-certificate: %s, client-key: %s}}],
  contexts: [{name: default, context: {cluster: default, user: default}}]}`, authority, admin, adminKey))

	// The token is from before a rotation, which puts the new key first.
	current, older := h.Must(rsa.GenerateKey(rand.Reader, 2048)), h.Must(rsa.GenerateKey(rand.Reader, 2048))
	d.write("server/tls/service.key", string(h.Must(keyutil.MarshalPrivateKeyToPEM(current)))+string(h.Must(keyutil.MarshalPrivateKeyToPEM(older))))
	const issuer = "https://kubernetes.default.svc.cluster.local"
	type reference struct {
		Name string `json:"name"`
		UID  string `json:"uid"`
	}
	var private struct {
		Kubernetes struct {
			Namespace string    `json:"namespace"`
			Account   reference `json:"serviceaccount"`
		} `json:"kubernetes.io"`
	}
	private.Kubernetes.Namespace, private.Kubernetes.Account = "default", reference{"robot", "uid-robot"}
	d.token = h.Must(jwt.Signed(h.Must(jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: older}, nil))).Claims(jwt.Claims{
		Issuer: issuer, Subject: "system:serviceaccount:default:robot", Audience: jwt.Audience{issuer, "k3s"},
		Expiry: jwt.NewNumericDate(time.Now().Add(time.Hour)),
	}).Claims(private).CompactSerialize())
}

// put stores an object as an API server does: a built-in kind as protobuf, and any other as JSON. metadata continues its mapping.
func (d *k3sDir) put(key, apiVersion, kind, metadata, rest string) {
	d.t.Helper()
	parts := strings.Split(key, "/")
	name := parts[len(parts)-1]
	data, err := yaml.YAMLToJSON(fmt.Appendf(nil, "{apiVersion: %s, kind: %s, metadata: {name: %q, uid: 'uid-%[3]s', "+
		"creationTimestamp: '2024-01-01T00:00:00Z', %s}, %s}", apiVersion, kind, name, metadata, rest))
	if err != nil {
		d.t.Fatal(key, err)
	}
	if typed, _, err := scheme.Codecs.UniversalDeserializer().Decode(data, nil, nil); err == nil {
		data = h.Must(runtime.Encode(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), typed))
	} else if !runtime.IsNotRegisteredError(err) {
		d.t.Fatal(key, err)
	}
	if kind == "Secret" {
		data = h.Must(d.secrets.TransformToStorage(d.t.Context(), data, value.DefaultContext("/registry/"+key)))
	}
	d.putRaw("/registry/"+key, data)
}

func (d *k3sDir) putRaw(key string, data []byte) {
	d.t.Helper()
	_, stored, err := d.backend.Get(d.t.Context(), key, 0, false)
	if err == nil && stored == nil {
		_, err = d.backend.Create(d.t.Context(), key, data, 0)
	} else if err == nil {
		_, _, _, err = d.backend.Update(d.t.Context(), key, data, stored.ModRevision, 0)
	}
	if err != nil {
		d.t.Fatal(key, err)
	}
}

func (d *k3sDir) putCRD(plural, group, kind, metadata string) {
	names := fmt.Sprintf("{plural: %s, singular: %s, kind: %s, listKind: %[3]sList}", plural, strings.ToLower(kind), kind)
	d.put("apiextensions.k8s.io/customresourcedefinitions/"+plural+"."+group, "apiextensions.k8s.io/v1beta1", "CustomResourceDefinition", metadata,
		`spec: {group: `+group+`, scope: Namespaced, names: `+names+`, version: v1, versions: [{name: v1, served: true, storage: true}],
		preserveUnknownFields: false, validation: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}},
		status: {acceptedNames: `+names+`, storedVersions: [v1],
		conditions: [{type: NamesAccepted, status: "True"}, {type: Established, status: "True"}]}`)
}

// putRelease stores the first revision of one as Helm 3 does.
func (d *k3sDir) putRelease(namespace, name, values string) {
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, _ = fmt.Fprintf(w, `{"name": %q, "namespace": %q, "version": 1, "info": {"status": "deployed"}, "config": %s,
		"chart": {"metadata": {"apiVersion": "v2", "name": %[1]q, "version": "1.2.3"}}}`, name, namespace, values)
	_ = w.Close()
	encode := base64.StdEncoding.EncodeToString
	d.put("secrets/"+namespace+"/sh.helm.release.v1."+name+".v1", "v1", "Secret",
		"namespace: "+namespace+", labels: {owner: helm, name: "+name+", status: deployed, version: '1'}",
		"type: helm.sh/release.v1, data: {release: "+encode([]byte(encode(zipped.Bytes())))+"}")
}

func ofAddOn(name string) string {
	return "annotations: {objectset.rio.cattle.io/owner-gvk: 'k3s.cattle.io/v1, Kind=Addon', objectset.rio.cattle.io/owner-name: " + name + "}"
}

func (d *k3sDir) putNode(name, version, args string) {
	d.put("minions/"+name, "v1", "Node", `finalizers: [wrangler.cattle.io/node], labels: {kubernetes.io/hostname: `+name+`, site: north,
		kubernetes.io/os: linux}, annotations: {k3s.io/node-args: '`+args+`'}`,
		"spec: {podCIDR: 10.50.3.0/24, podCIDRs: [10.50.3.0/24], providerID: 'k3s://"+name+"'}, "+
			"status: {nodeInfo: {kubeletVersion: "+version+"}, capacity: {cpu: 2, memory: 1Gi, pods: 110}, allocatable: {cpu: 2, memory: 1Gi, pods: 110}}")
}
