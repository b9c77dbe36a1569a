package registries

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

const manifestTypes = ocispec.MediaTypeImageManifest + "," + ocispec.MediaTypeImageIndex +
	",application/vnd.docker.distribution.manifest.v2+json,application/vnd.docker.distribution.manifest.list.v2+json"

// Request is one for a Pull. path is such as manifests/TAG.
func Request(method, repository, path string) *http.Request {
	target := &url.URL{Path: "/v2/" + repository + "/" + path}
	return &http.Request{Method: method, URL: target, Header: http.Header{"Accept": {manifestTypes}}}
}

// Resolve returns the digest that a name has now. It asks with HEAD, which registries do not count as a pull.
func (p *Pull) Resolve(ctx context.Context, name reference.Named) (digest.Digest, error) {
	tagged, ok := name.(reference.Tagged)
	if !ok {
		return name.(reference.Digested).Digest(), nil
	}
	ctx, cancel := context.WithTimeout(ctx, 3*answerTimeout)
	defer cancel()
	path := "manifests/" + tagged.Tag()
	response, err := p.RoundTrip(Request(http.MethodHead, reference.Path(name), path).WithContext(ctx))
	if err != nil {
		return "", err
	}
	_ = response.Body.Close()
	if strings.HasPrefix(response.Header.Get("Content-Type"), "text/html") {
		return "", errors.New("it answers with a web page, not a manifest: check the address, and whether the network wants a login")
	} else if d, err := digest.Parse(response.Header.Get("Docker-Content-Digest")); err == nil {
		return d, nil
	}
	if response, err = p.RoundTrip(Request(http.MethodGet, reference.Path(name), path).WithContext(ctx)); err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	return digest.FromReader(io.LimitReader(response.Body, 4<<20))
}
