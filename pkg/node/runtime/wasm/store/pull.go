//go:build linux

package store

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/lite/lite/pkg/oci/registries"
)

// Pull fetches an image from its registry. Of one that the store has, it reads only the manifest.
func (s *Store) Pull(ctx context.Context, image string, credentials authn.AuthConfig) (Image, error) {
	named, err := reference.ParseDockerRef(image)
	if err != nil {
		return Image{}, err
	}
	ref, err := name.ParseReference(named.String())
	if err != nil {
		return Image{}, err
	}
	auth := authn.Anonymous
	if credentials != (authn.AuthConfig{}) {
		auth = authn.FromConfig(credentials)
	}
	var transport http.RoundTripper = onlyTLS{}
	configured, err := s.Registries.Begin(reference.Domain(named), registries.Credential{
		Username: credentials.Username, Password: credentials.Password, Auth: credentials.Auth,
		IdentityToken: credentials.IdentityToken, Token: credentials.RegistryToken,
	})
	if err != nil {
		return Image{}, err
	} else if configured != nil {
		defer configured.Close()
		transport = configured
	}
	puller, err := remote.NewPuller(remote.WithAuth(auth), remote.WithTransport(transport), remote.WithUserAgent("lite"))
	if err != nil {
		return Image{}, err
	}
	top, err := puller.Get(ctx, ref)
	if err != nil {
		return Image{}, err
	}
	id := digest.Digest(top.Digest.String())
	manifest, err := manifestOf(ctx, func(ctx context.Context, d ocispec.Descriptor) (io.ReadCloser, error) {
		found, err := top, error(nil)
		if d.Digest != id {
			found, err = puller.Get(ctx, ref.Context().Digest(d.Digest.String()))
			if err != nil {
				return nil, err
			}
		}
		return io.NopCloser(bytes.NewReader(found.Manifest)), nil
	}, ocispec.Descriptor{Digest: id})
	if err != nil {
		return Image{}, err
	}
	return s.add(ctx, func(ctx context.Context, d ocispec.Descriptor) (io.ReadCloser, error) {
		blob, err := puller.Layer(ctx, ref.Context().Digest(d.Digest.String()))
		if err != nil {
			return nil, err
		}
		return blob.Compressed()
	}, manifest, []string{named.String(), named.Name() + "@" + id.String()})
}

// onlyTLS keeps the library from falling back to plain HTTP, as it would for any private address.
type onlyTLS struct{}

func (onlyTLS) RoundTrip(r *http.Request) (*http.Response, error) {
	host := r.URL.Hostname()
	if addr, _ := netip.ParseAddr(host); r.URL.Scheme != "https" && !addr.IsLoopback() && !strings.EqualFold(host, "localhost") {
		return nil, fmt.Errorf("lite pulls over plain HTTP only from this host: give %s a certificate that this host trusts, "+
			"or an http:// endpoint in registries.yaml", r.URL.Host)
	}
	return remote.DefaultTransport.RoundTrip(r)
}
