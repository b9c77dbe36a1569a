// Package registries reads k3s's registries.yaml, and sends the requests of a pull where that says.
package registries

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"oras.land/oras-go/v2/registry/remote/auth"
	"sigs.k8s.io/yaml"
)

const (
	dockerHub     = "docker.io"
	dockerHubHost = "registry-1.docker.io"
	everyHost     = "*"
)

// Source is where the configuration is. It is read for each pull, so a change needs no restart.
type Source struct {
	// File may be missing unless Required.
	File     string
	Required bool
	// OnlyMirrors leaves out the registry itself where it has mirrors.
	OnlyMirrors bool
}

type file struct {
	Mirrors map[string]mirror `json:"mirrors"`
	Configs map[string]host   `json:"configs"`
}

type mirror struct {
	Endpoints []string          `json:"endpoint"`
	Rewrites  map[string]string `json:"rewrite"`
}

type host struct {
	Auth Credential `json:"auth"`
	TLS  struct {
		CAFile   string `json:"ca_file"`
		CertFile string `json:"cert_file"`
		KeyFile  string `json:"key_file"`
		Insecure bool   `json:"insecure_skip_verify"`
	} `json:"tls"`
}

// Credential is that of a host in the file, or of a pod.
type Credential struct {
	Username string `json:"username"`
	Password string `json:"password"`
	// Auth is USERNAME:PASSWORD in base64.
	Auth          string `json:"auth"`
	IdentityToken string `json:"identity_token"`
	Token         string `json:"token"`
}

func (c Credential) decode() (auth.Credential, error) {
	decoded := auth.Credential{Username: c.Username, Password: c.Password, RefreshToken: c.IdentityToken, AccessToken: c.Token}
	if c.Auth == "" || c.Username != "" {
		return decoded, nil
	}
	text, err := base64.StdEncoding.DecodeString(c.Auth)
	var found bool
	decoded.Username, decoded.Password, found = strings.Cut(string(text), ":")
	if err != nil || !found {
		return auth.Credential{}, errors.New("auth is not USERNAME:PASSWORD in base64")
	}
	return decoded, nil
}

func (h host) tls() (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: h.TLS.Insecure}
	if h.TLS.CAFile != "" {
		pem, err := os.ReadFile(h.TLS.CAFile)
		if err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		}
		roots, _ := x509.SystemCertPool() // nil on a host that has none
		config.RootCAs = cmp.Or(roots, x509.NewCertPool())
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("ca_file: %s holds no certificate in PEM", h.TLS.CAFile)
		}
	}
	if h.TLS.CertFile+h.TLS.KeyFile != "" {
		pair, err := tls.LoadX509KeyPair(h.TLS.CertFile, h.TLS.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("cert_file and key_file: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func (s Source) read() (f file, err error) {
	text, err := os.ReadFile(s.File)
	if errors.Is(err, fs.ErrNotExist) && !s.Required {
		return f, nil
	} else if err != nil {
		return f, err
	}
	if err := yaml.UnmarshalStrict(text, &f); err != nil {
		return f, fmt.Errorf("%s: %w", s.File, cmp.Or(errors.Unwrap(err), err))
	}
	return f, nil
}

// Check returns the first thing that is wrong with the file, or with a file that it names.
func (s Source) Check() error {
	f, err := s.read()
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(f.Mirrors)), slices.Sorted(maps.Keys(f.Configs))) {
		if err == nil {
			_, err = s.endpoints(f, hostOf(name))
		}
	}
	return err
}

// TLSFiles lists the files that the file names, each once. It is empty if the file cannot be read.
func (s Source) TLSFiles() (certificates, keys []string) {
	f, _ := s.read() // each pull says why
	for _, h := range f.Configs {
		certificates, keys = append(certificates, h.TLS.CAFile, h.TLS.CertFile), append(keys, h.TLS.KeyFile)
	}
	tidy := func(names []string) []string {
		slices.Sort(names)
		return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
	}
	return tidy(certificates), tidy(keys)
}

// hostOf takes the URL that some write as a key, and gives Docker Hub one name.
func hostOf(name string) string {
	if _, rest, isURL := strings.Cut(name, "://"); isURL {
		name, _, _ = strings.Cut(rest, "/")
	}
	if name == dockerHubHost || name == "index."+dockerHub {
		return dockerHub
	}
	return name
}

func lookUp[T any](entries map[string]T, host string) (entry T, found bool) {
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if hostOf(name) == hostOf(host) {
			return entries[name], true
		}
	}
	entry, found = entries[everyHost]
	return entry, found
}

// endpoint is one place to look for a registry's images.
type endpoint struct {
	// url ends before the repository's name.
	url        *url.URL
	rewrites   []rewrite
	tls        *tls.Config
	credential auth.Credential
}

type rewrite struct {
	pattern *regexp.Regexp
	with    string
}

// endpoints lists those of a registry in the order that they are tried, or none if the file says nothing of it.
func (s Source) endpoints(f file, registry string) (all []endpoint, err error) {
	m, mirrored := lookUp(f.Mirrors, registry)
	if _, configured := lookUp(f.Configs, registry); !mirrored && !configured {
		return nil, nil
	}
	var rewrites []rewrite
	for _, text := range slices.Sorted(maps.Keys(m.Rewrites)) {
		pattern, err := regexp.Compile(text)
		if err != nil {
			return nil, fmt.Errorf("%s: the rewrite of %s: %w", s.File, registry, err)
		}
		rewrites = append(rewrites, rewrite{pattern, m.Rewrites[text]})
	}
	own := registry
	if registry == dockerHub {
		own = dockerHubHost
	}
	addresses := m.Endpoints
	if !s.OnlyMirrors || len(addresses) == 0 {
		addresses = append(slices.Clone(addresses), own)
	}
	for i, address := range addresses {
		var e endpoint
		e.url, err = parseEndpoint(address)
		if err != nil {
			return nil, fmt.Errorf("%s: the endpoint %q of %s is not a URL such as https://example.com:5000", s.File, address, registry)
		}
		if i < len(m.Endpoints) {
			e.rewrites = rewrites
		}
		config, _ := lookUp(f.Configs, e.url.Host)
		e.tls, err = config.tls()
		if err == nil {
			e.credential, err = config.Auth.decode()
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %s: %w", s.File, e.url.Host, err)
		}
		all = append(all, e)
	}
	return all, nil
}

// parseEndpoint follows k3s: a bare host has TLS unless it is this one, and a path must include /v2.
func parseEndpoint(address string) (*url.URL, error) {
	if !strings.Contains(address, "://") {
		address = "//" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || !slices.Contains([]string{"", "http", "https"}, u.Scheme) {
		return nil, errors.New("not a URL")
	}
	if addr, _ := netip.ParseAddr(u.Hostname()); u.Scheme == "" && (addr.IsLoopback() || u.Hostname() == "localhost") && u.Port() != "443" {
		u.Scheme = "http"
	}
	u.Scheme, u.Path = cmp.Or(u.Scheme, "https"), cmp.Or(strings.TrimSuffix(u.Path, "/"), "/v2")
	return u, nil
}
