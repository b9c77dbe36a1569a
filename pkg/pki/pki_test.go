package pki

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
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
	for path, ca := range map[string]AuthorityFiles{
		f.Serving: f.ServerCA, f.Admin: f.ClientCA, f.KubeletClient: f.ClientCA, f.FrontProxyClient: f.FrontProxyCA,
	} {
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
	ensure(t, f, []string{"::1", "localhost", "127.0.0.1", "::1"}, today.AddDate(1, 0, 0))
	if !leafOf(f.Serving).Equal(serving) {
		t.Error("reissued for nothing")
	}
	ensure(t, f, append(hosts, "new.test"), today)
	if leafOf(f.Serving).VerifyHostname("new.test") != nil || !leafOf(f.Admin).Equal(admin) {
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
			kept = path
			if err == nil || !strings.Contains(err.Error(), path) {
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

func TestABadClockNeverShortensACertificate(t *testing.T) {
	later := today.AddDate(20, 0, 0)
	f := ensure(t, In(t.TempDir()), hosts, later)
	expectValid(t, ensure(t, f, append(hosts, "new.test"), time.Unix(0, 0)), later)
	if _, err := f.KubeconfigFor("https://localhost", Credential{User: "a", TTL: time.Hour}, time.Unix(0, 0)); err == nil ||
		!strings.Contains(err.Error(), "set the clock") {
		t.Errorf("a credential from 1970: %v", err)
	}
}

func TestAWrongAuthorityIsRefusedAndKept(t *testing.T) {
	donor := ensure(t, In(t.TempDir()), hosts, today)
	read := func(path string) []byte { return must(os.ReadFile(path)) }
	key := must(loadKey(donor.ServerCA.Key))
	constrained := &x509.Certificate{
		Subject: pkix.Name{CommonName: "a"}, NotAfter: noExpiry, IsCA: true, BasicConstraintsValid: true,
		PermittedDNSDomains: []string{"example.com"},
	}
	constrained = must(authority{[]*x509.Certificate{constrained}, key}.sign(constrained, key.Public()))

	for phrase, files := range map[string]map[string][]byte{
		"has no key":             {"server-ca.crt": read(donor.ServerCA.Cert)},
		"is not that of the key": {"server-ca.crt": read(donor.ServerCA.Cert), "server-ca.key": read(donor.ClientCA.Key)},
		"may not sign": {
			"server-ca.crt": read(donor.Admin)[:bytes.Index(read(donor.Admin), []byte("-----BEGIN EC"))],
			"server-ca.key": read(donor.Admin),
		},
		"holds a private key": {
			"server-ca.crt": append(read(donor.ServerCA.Cert), read(donor.ServerCA.Key)...), "server-ca.key": read(donor.ServerCA.Key),
		},
		"without that constraint": {"server-ca.crt": encode(constrained), "server-ca.key": read(donor.ServerCA.Key)},
		"could pass for any user": {
			"client-ca.crt": read(donor.ClientCA.Cert), "client-ca.key": read(donor.ClientCA.Key),
			"front-proxy-ca.crt": read(donor.ClientCA.Cert), "front-proxy-ca.key": read(donor.ClientCA.Key),
		},
	} {
		dir := t.TempDir()
		for name, data := range files {
			if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if err := In(dir).Ensure(hosts, today, quiet); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("want %q, got %v", phrase, err)
		}
		for name, data := range files {
			if !bytes.Equal(read(filepath.Join(dir, name)), data) {
				t.Errorf("%s: %s was changed", phrase, name)
			}
		}
	}
}

func TestInspect(t *testing.T) {
	f := ensure(t, In(t.TempDir()), hosts, today)
	for at, want := range map[time.Time]string{
		today:                           "",
		today.Add(leafLifetime - 9*day): "serving expires on 2037-02-26",
		today.Add(leafLifetime + day):   "serving expired on 2037-02-26",
	} {
		if got, _, _ := strings.Cut(strings.Join(Problems(f.Inspect(at)), "\n"), ":"); got != want {
			t.Errorf("at %v: %q", at, got)
		}
	}
}

func TestKeeperWritesOnlyForANewHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var now atomic.Pointer[[]string]
		var published atomic.Int32
		now.Store(&hosts)
		k := &Renewer{
			Files: In(t.TempDir()), Log: quiet, Hosts: func() []string { return *now.Load() }, Publish: func() error {
				published.Add(1)
				return nil
			},
		}
		ctx, cancel := context.WithCancel(t.Context())
		// A keeper that outlived the test would replace the files as they are removed.
		var running sync.WaitGroup
		defer running.Wait()
		defer cancel()
		running.Go(func() { _ = k.Run(ctx) })
		withAddress := append(slices.Clone(hosts), "2001:DB8:0::7")
		for i, step := range []struct {
			hosts  *[]string
			passes int32
		}{{&hosts, 1}, {&withAddress, 2}, {&hosts, 2}, {&withAddress, 2}} {
			now.Store(step.hosts)
			time.Sleep(time.Minute)
			if published.Load() != step.passes {
				t.Errorf("%d passes after step %d", published.Load(), i)
			}
		}
		if !k.Files.Covers("2001:db8::7") {
			t.Errorf("it covers %v", k.Files.Hosts())
		}
	})
}
