package client

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/join"
	"github.com/lite/lite/pkg/pki"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A server whose clock is nine years behind gives certificates that have one year left.
func TestASkewedClockCausesNoLoop(t *testing.T) {
	log, keys, address := slog.New(slog.DiscardHandler), pki.In(t.TempDir()), netip.MustParseAddr("192.0.2.7")
	must(0, keys.Ensure([]string{join.ServerName}, time.Now(), log))
	authority, authorityText := must(tls.LoadX509KeyPair(keys.ServerCA.Cert, keys.ServerCA.Key)), must(os.ReadFile(keys.ServerCA.Cert))
	var grants atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var asked join.Request
		if json.NewDecoder(r.Body).Decode(&asked) != nil {
			return // /readyz
		}
		grants.Add(1)
		template := &x509.Certificate{NotAfter: time.Now().AddDate(1, 0, 0), IPAddresses: []net.IP{address.AsSlice()}}
		signed := must(x509.CreateCertificate(rand.Reader, template, authority.Leaf,
			must(x509.ParseCertificateRequest(asked.CSR)).PublicKey, authority.PrivateKey))
		cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
		_ = json.NewEncoder(w).Encode(join.Grant{Client: cert, Serving: cert, ServerCA: authorityText, ClientCA: authorityText})
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{must(tls.LoadX509KeyPair(keys.Serving, keys.Serving))}}
	server.StartTLS()
	defer server.Close()

	m := must(Open(Options{
		Agent: config.Agent{
			Servers: []string{server.Listener.Addr().String()}, Token: join.Token{Pin: must(keys.Pin()), ID: "id", Secret: "secret"},
		},
		Dir: t.TempDir(), Name: "field", Describe: func(r *join.Request) { r.Address = address }, Log: log,
	}))
	must(m.Join(t.Context(), func(err error) { t.Fatal(err) }))
	for range 5 {
		m.keep(t.Context(), false)
	}
	if _, problems := m.Report(); grants.Load() != 1 || !strings.Contains(strings.Join(problems, ""), "clock") {
		t.Errorf("it has asked %d times, and reports %q", grants.Load(), problems)
	}
}
