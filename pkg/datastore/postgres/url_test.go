package postgres

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/pki"
)

// These only parse: nothing is dialled.
func TestWhenTheServerIsVerified(t *testing.T) {
	// A path that a query must escape.
	dir := filepath.Join(t.TempDir(), "a b+c&d")
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	keys := pki.In(dir)
	if err := keys.EnsureRoots(time.Now(), slog.New(slog.DiscardHandler)); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		url      config.Endpoint
		ca       string
		verified bool
	}{
		{"postgres://db.example.com/lite", "", true},
		{"postgres://192.0.2.7/lite", "", true},
		{"postgres:///lite?host=db.example.com", "", true},
		{"postgres://localhost:5432,db.example.com:5432/lite", "", true},
		{"postgres://localhost/lite", keys.ServerCA.Cert, true},
		{"postgres://localhost/lite", "", false},
		{"postgres://127.0.0.1/lite", "", false},
		{"postgres:///lite?host=/run/postgresql", "", false},
		{"postgres://db.example.com/lite?sslmode=disable", "", false},
		{"postgres://db.example.com/lite?sslmode=require", "", false},
	} {
		parsed, err := parse(config.Datastore{Endpoint: c.url, CAFile: c.ca})
		if err != nil {
			t.Errorf("%s: %v", c.url, err)
			continue
		}
		verified := parsed.TLSConfig != nil && !parsed.TLSConfig.InsecureSkipVerify && (c.ca == "" || parsed.TLSConfig.RootCAs != nil)
		for _, fallback := range parsed.Fallbacks {
			verified = verified && fallback.TLSConfig != nil && !fallback.TLSConfig.InsecureSkipVerify
		}
		if verified != c.verified {
			t.Errorf("%s with the CA %q: verified is %t, want %t", c.url, c.ca, verified, c.verified)
		}
	}
}

// Another name would open an empty database in place of the one that kine made.
func TestTheDatabaseIsNamedAsByKine(t *testing.T) {
	for url, want := range map[config.Endpoint]string{
		"postgres://localhost": "kubernetes", "postgresql://localhost/": "kubernetes", "postgres://localhost/Lite": "lite",
	} {
		if parsed, err := parse(config.Datastore{Endpoint: url}); err != nil || parsed.Database != want {
			t.Errorf("%s: got %+v (%v), want the database %s", url, parsed, err, want)
		}
	}
}

func TestErrorsHideThePassword(t *testing.T) {
	for _, url := range []config.Endpoint{
		"postgres://lite:hunter2@localhost:port/lite",
		"postgres://lite:hunter2%zz@localhost/lite",
		"postgres://lite:hunter2@localhost/lite?sslmode=maybe",
		"postgres://localhost/lite?password=hunter2&connect_timeout=soon",
	} {
		_, err := parse(config.Datastore{Endpoint: url})
		if err == nil || strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "<nil>") {
			t.Errorf("%s: got %v, want a cause without the password", string(url), err)
		}
	}
}
