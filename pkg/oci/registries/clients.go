package registries

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"

	"oras.land/oras-go/v2/registry/remote/auth"
)

// transport can refuse plain HTTP, also after a redirect.
type transport struct {
	*http.Transport
	onlyTLS bool
}

func newTransport(config *tls.Config, onlyTLS bool) transport {
	return transport{&http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSHandshakeTimeout: dialTimeout, ResponseHeaderTimeout: answerTimeout, DisableCompression: true,
	}, onlyTLS}
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if t.onlyTLS && request.URL.Scheme != "https" {
		return nil, errors.New("lite takes only signed bundles over plain HTTP: set manifests-public-key, or use HTTPS")
	}
	return t.Transport.RoundTrip(request)
}

func (s Source) access(name string) (config *tls.Config, credential auth.Credential, err error) {
	f, err := s.read()
	if err != nil {
		return nil, credential, err
	}
	h, _ := lookUp(f.Configs, name)
	if config, err = h.tls(); err == nil {
		credential, err = h.Auth.decode()
	}
	if err != nil {
		err = fmt.Errorf("%s: %s: %w", s.File, name, err)
	}
	return config, credential, err
}

// WebClient sends requests to a web server, with what the file has for its host.
type WebClient struct {
	client     http.Client
	credential auth.Credential
}

// WebClient keeps no connection open.
func (s Source) WebClient(host string, onlyTLS bool) (*WebClient, error) {
	config, credential, err := s.access(host)
	t := newTransport(config, onlyTLS)
	t.DisableKeepAlives = true
	return &WebClient{http.Client{Transport: t}, credential}, err
}

// Do follows redirects, and keeps the credential from any other domain.
func (w *WebClient) Do(request *http.Request) (*http.Response, error) {
	request.Header.Set("User-Agent", "lite")
	if c := w.credential; c.AccessToken != "" {
		request.Header.Set("Authorization", "Bearer "+c.AccessToken)
	} else if c.Username != "" {
		request.SetBasicAuth(c.Username, c.Password)
	}
	return w.client.Do(request)
}

// PushClient is for the registry itself, never a mirror. plain says that it is on this machine, and so has no TLS.
func (s Source) PushClient(host string) (_ *auth.Client, plain bool, _ error) {
	config, credential, err := s.access(host)
	if err != nil {
		return nil, false, err
	}
	u, err := parseEndpoint(host)
	if err != nil {
		return nil, false, err
	}
	return &auth.Client{
		Client: &http.Client{Transport: newTransport(config, false)}, Cache: auth.NewCache(), Header: http.Header{"User-Agent": {"lite"}},
		Credential: auth.StaticCredential(host, credential),
	}, u.Scheme == "http" && config.RootCAs == nil && !config.InsecureSkipVerify, nil
}
