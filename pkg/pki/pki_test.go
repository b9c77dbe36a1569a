package pki

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	certutil "k8s.io/client-go/util/cert"
)

var (
	today = time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)
	hosts = []string{"localhost", "127.0.0.1", "::1"}
	quiet = slog.New(slog.DiscardHandler)
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ensure(t *testing.T, f Files, hosts []string, now time.Time) Files {
	t.Helper()
	if err := f.Ensure(hosts, now, quiet); err != nil {
		t.Fatal(err)
	}
	return f
}

func leafOf(path string) *x509.Certificate { return must(tls.LoadX509KeyPair(path, path)).Leaf }

func verify(cert *x509.Certificate, ca AuthorityFiles, at time.Time) error {
	_, err := cert.Verify(x509.VerifyOptions{Roots: must(certutil.NewPool(ca.Cert)), CurrentTime: at, KeyUsages: cert.ExtKeyUsage})
	return err
}

func expectValid(t *testing.T, f Files, at time.Time) {
	t.Helper()
	for path, ca := range map[string]AuthorityFiles{f.Serving: f.ServerCA, f.Admin: f.ClientCA, f.KubeletClient: f.ClientCA, f.FrontProxyClient: f.FrontProxyCA} {
		if err := verify(leafOf(path), ca, at); err != nil {
			t.Errorf("%s at %s: %v", path, at, err)
		}
	}
}

func inWriteOrder(f Files) []string {
	return []string{
		f.ServerCA.Key, f.ServerCA.Cert, f.ClientCA.Key, f.ClientCA.Cert, f.FrontProxyCA.Key, f.FrontProxyCA.Cert,
		f.ServiceAccountKey, f.Serving, f.FrontProxyClient, f.KubeletClient, f.Admin,
	}
}

func TestAuthoritiesAreSeparate(t *testing.T) {
	f := ensure(t, In(t.TempDir()), hosts, today)
	if verify(leafOf(f.Admin), f.FrontProxyCA, today) == nil || verify(leafOf(f.FrontProxyClient), f.ClientCA, today) == nil {
		t.Error("a client could pass for the front proxy, or the reverse")
	}
}

func TestCrashAfterAnyWrite(t *testing.T) {
	for written := range inWriteOrder(Files{}) {
		f := ensure(t, In(t.TempDir()), hosts, today)
		for _, path := range inWriteOrder(f)[written:] {
			if err := os.Remove(path); err != nil {
				t.Fatal(err)
			}
		}
		expectValid(t, ensure(t, f, hosts, today), today)
	}
}

func TestWrongClock(t *testing.T) {
	f := ensure(t, In(t.TempDir()), hosts, time.Unix(0, 0))
	for _, at := range []time.Time{time.Unix(0, 0), today, today.Add(-10 * time.Hour)} {
		expectValid(t, f, at)
	}
}

func TestReissuesOnlyWhenNeeded(t *testing.T) {
	f := ensure(t, In(t.TempDir()), hosts, today)
	serving, admin := leafOf(f.Serving), leafOf(f.Admin)
	if ensure(t, f, []string{"::1", "localhost", "127.0.0.1", "::1"}, today.AddDate(1, 0, 0)); !leafOf(f.Serving).Equal(serving) {
		t.Error("reissued for nothing")
	}
	if ensure(t, f, append(hosts, "new.test"), today); leafOf(f.Serving).VerifyHostname("new.test") != nil || !leafOf(f.Admin).Equal(admin) {
		t.Error("a new name must change the serving certificate, and only that")
	}
	afterTheDrawer := today.AddDate(30, 0, 0)
	expectValid(t, ensure(t, f, hosts, afterTheDrawer), afterTheDrawer)
}

func TestDamage(t *testing.T) {
	for i := range inWriteOrder(Files{}) {
		f := ensure(t, In(t.TempDir()), hosts, today)
		path, oldAdmin := inWriteOrder(f)[i], leafOf(f.Admin)
		if err := os.WriteFile(path, []byte("noise"), 0o600); err != nil {
			t.Fatal(err)
		}
		err, kept := f.Ensure(hosts, today, quiet), path+".damaged"
		if strings.HasSuffix(path, ".key") {
			if kept = path; err == nil || !strings.Contains(err.Error(), path) {
				t.Errorf("a damaged key gives %v", err)
			}
		} else if err != nil || verify(oldAdmin, f.ClientCA, today) != nil {
			t.Errorf("with %s damaged, the old kubeconfig stops working: %v", path, err)
		} else {
			expectValid(t, f, today)
		}
		if !bytes.Equal(must(os.ReadFile(kept)), []byte("noise")) {
			t.Errorf("%s was not kept", path)
		}
	}
}

func TestLostKeyIsNotQuietlyReplaced(t *testing.T) {
	f := ensure(t, In(t.TempDir()), hosts, today)
	if err := os.Remove(f.ServiceAccountKey); err != nil {
		t.Fatal(err)
	}
	if err := f.Ensure(hosts, today, quiet); err == nil || !strings.Contains(err.Error(), "backup") {
		t.Errorf("got %v", err)
	}
}
