package registries

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"oras.land/oras-go/v2/registry/remote/auth"
)

// A mirror that is down should not hold the next up for long.
const (
	dialTimeout   = 10 * time.Second
	answerTimeout = time.Minute
)

// Pull is a registry as one pull sees it: it needs no login, and each request is answered by the first endpoint that can.
type Pull struct {
	registry string
	routes   []route

	mu      sync.Mutex
	failure error
}

// route is an endpoint with one credential.
type route struct {
	endpoint
	client *auth.Client
}

// Begin returns nil if the file says nothing of the registry. An endpoint's own credential is tried before the pod's.
func (s Source) Begin(registry string, pods Credential) (*Pull, error) {
	f, err := s.read()
	if err != nil {
		return nil, err
	}
	return s.begin(f, registry, pods, false)
}

// Open is Begin for any registry, also one that the file says nothing of. onlyTLS refuses every request over plain HTTP.
func (s Source) Open(registry string, pods Credential, onlyTLS bool) (*Pull, error) {
	f, err := s.read()
	if err != nil {
		return nil, err
	}
	if _, configured := lookUp(f.Configs, registry); !configured {
		f.Configs = maps.Collect(maps.All(f.Configs))
		f.Configs[registry] = host{}
	}
	return s.begin(f, registry, pods, onlyTLS)
}

func (s Source) begin(f file, registry string, pods Credential, onlyTLS bool) (*Pull, error) {
	endpoints, err := s.endpoints(f, registry)
	if len(endpoints) == 0 {
		return nil, err
	}
	given, err := pods.decode()
	if err != nil {
		return nil, fmt.Errorf("the pod's pull secret: %w", err)
	}
	p := &Pull{registry: registry}
	for _, e := range endpoints {
		client := &http.Client{Transport: newTransport(e.tls, onlyTLS)}
		credentials := []auth.Credential{e.credential, given}
		credentials = slices.DeleteFunc(credentials, func(c auth.Credential) bool { return c == auth.EmptyCredential })
		if len(credentials) == 0 {
			credentials = []auth.Credential{auth.EmptyCredential}
		}
		for _, credential := range credentials {
			p.routes = append(p.routes, route{e, &auth.Client{
				Client: client, Cache: auth.NewCache(), Header: http.Header{"User-Agent": {"lite"}},
				Credential: func(context.Context, string) (auth.Credential, error) { return credential, nil },
			}})
		}
	}
	return p, nil
}

// Close ends the pull's connections.
func (p *Pull) Close() {
	for _, r := range p.routes {
		r.client.Client.CloseIdleConnections()
	}
}

// Failure says what each endpoint answered to the first request that none could serve.
func (p *Pull) Failure() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.failure
}

var content = regexp.MustCompile(`^/v2/(.+)(/(?:manifests|blobs|referrers)/[^/]+)$`)

// RoundTrip ignores the request's host.
func (p *Pull) RoundTrip(request *http.Request) (*http.Response, error) {
	parts := content.FindStringSubmatch(request.URL.Path)
	if parts == nil || request.Method != http.MethodGet && request.Method != http.MethodHead {
		status := http.StatusNotFound
		if request.URL.Path == "/v2/" {
			status = http.StatusOK
		}
		return &http.Response{StatusCode: status, Header: http.Header{}, Body: http.NoBody, Request: request}, nil
	}
	var answers []string
	missing := false
	for _, r := range p.routes {
		target := *r.url
		target.Path += "/" + r.repository(parts[1]) + parts[2]
		place := target.Redacted()
		if hostOf(target.Host) != p.registry {
			// A cache of several registries needs to know which is meant.
			target.RawQuery = url.Values{"ns": {p.registry}}.Encode()
		}
		response, err := r.send(request, target.String())
		if err == nil {
			return response, nil
		}
		if failed, ok := errors.AsType[*url.Error](err); ok {
			err = failed.Err
		}
		missing = missing || errors.Is(err, fs.ErrNotExist)
		answers = append(answers, place+": "+err.Error())
	}
	err := unanswered{strings.Join(slices.Compact(answers), "; "), missing}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.failure == nil {
		p.failure = err
	}
	return nil, err
}

// repository applies the first rewrite that matches.
func (e endpoint) repository(name string) string {
	for _, r := range e.rewrites {
		if r.pattern.MatchString(name) {
			return r.pattern.ReplaceAllString(name, r.with)
		}
	}
	return name
}

func (r route) send(original *http.Request, target string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(original.Context(), original.Method, target, nil)
	if err != nil {
		return nil, err
	}
	request.Header["Accept"], request.Header["Range"] = original.Header["Accept"], original.Header["Range"]
	response, err := r.client.Do(request)
	switch {
	case errors.Is(err, auth.ErrBasicCredentialNotFound):
		return nil, errors.New("it asks for a password: add one to registries.yaml, or give the pod imagePullSecrets")
	case err != nil:
		return nil, err
	case response.StatusCode >= http.StatusMultipleChoices:
		_ = response.Body.Close()
		return nil, Answer{response.StatusCode}
	}
	return response, nil
}

// Answer is an HTTP status other than success. 404 is fs.ErrNotExist.
type Answer struct{ Code int }

func (a Answer) Error() string { return fmt.Sprint(a.Code, " ", http.StatusText(a.Code)) }

// Is is for errors.Is.
func (a Answer) Is(target error) bool {
	return target == fs.ErrNotExist && a.Code == http.StatusNotFound
}

// unanswered is what all endpoints have said. It is fs.ErrNotExist if one has said so.
type unanswered struct {
	text    string
	missing bool
}

func (u unanswered) Error() string { return u.text }

func (u unanswered) Is(target error) bool { return target == fs.ErrNotExist && u.missing }
