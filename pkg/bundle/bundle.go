// Package bundle packs, signs, publishes and fetches archives of a manifests directory, with no cluster.
package bundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/lite/lite/pkg/oci/registries"
	"github.com/lite/lite/pkg/signing"
)

// The limits of a bundle.
const (
	MaxPacked   = 128 << 20
	MaxUnpacked = 256 << 20
	MaxFiles    = 10_000
	// maxDocument bounds a manifest or a signature.
	maxDocument = 1 << 20
)

// Info describes a bundle. Devices store it, so fields are only ever added.
type Info struct {
	Digest string `json:"digest,omitempty"`
	// Created is by the publisher's clock, and orders bundles.
	Created  time.Time `json:"created,omitzero"`
	Revision string    `json:"revision,omitempty"`
	// Rollout is the percentage of devices that take it.
	Rollout int `json:"rollout"`
	// SignedBy is the ID of the key that has verified it, if one has.
	SignedBy string `json:"signedBy,omitempty"`
	// Version is what lets a later poll be conditional.
	Version Version `json:"version,omitzero"`
}

// Version has a web server's validators.
type Version struct {
	ETag         string `json:"etag,omitempty"`
	LastModified string `json:"lastModified,omitempty"`
}

// Origin is a place that offers one bundle at a time. One goroutine uses it.
type Origin interface {
	// Poll finds out what is on offer, as cheaply as it can. Unless fresh is set, it trusts validators.
	Poll(ctx context.Context, fresh bool) (Offer, error)
}

// Keeper is an Origin that may still have the bundles that it offered before.
type Keeper interface {
	Recall(digest string) (Offer, error)
}

// Offer is a bundle of which only the digest may have been fetched.
type Offer interface {
	Digest() string
	// Describe verifies the signature, if there are keys, before it believes anything.
	Describe(context.Context, signing.Keys) (Info, error)
	// Unpack follows Describe, and fills an empty directory.
	Unpack(ctx context.Context, dir string) error
	Close()
}

// Options are for NewOrigin.
type Options struct {
	Registries registries.Source
	// PlainHTTP allows what only a signature makes safe.
	PlainHTTP bool
	// Scratch is a directory for downloads.
	Scratch string
	// Known is the bundle that was last taken from there, if any.
	Known Info
}

// NewOrigin takes an oci://, https:// or http:// URL, or the path of a file.
func NewOrigin(address string, o Options) (Origin, error) {
	switch {
	case strings.HasPrefix(address, ociScheme):
		ref, err := parseReference(address)
		return &registry{Options: o, ref: ref}, err
	case strings.Contains(address, "://"):
		u, err := url.Parse(address)
		return &web{Options: o, url: u, digest: o.Known.Digest, version: o.Known.Version}, err
	}
	return &file{path: address, scratch: o.Scratch}, nil
}

// Refusal is a fault of the bundle itself, which another try would not mend.
type Refusal struct{ error }

// Refusef returns a Refusal.
func Refusef(format string, args ...any) error { return Refusal{fmt.Errorf(format, args...)} }

// IsRefusal reports whether err is one.
func IsRefusal(err error) bool { return errors.As(err, new(Refusal)) }

// Unverified is a signature that is missing or wrong. The right one may yet follow the bundle.
type Unverified struct{ error }

// withRemedy goes by the text, as that is all that is left of what several mirrors have said.
func withRemedy(err error) error {
	switch text := fmt.Sprint(err); {
	case strings.Contains(text, "unknown authority"):
		return fmt.Errorf("%w: give its CA as ca_file in registries.yaml", err)
	case strings.Contains(text, registries.Answer{Code: http.StatusUnauthorized}.Error()):
		return fmt.Errorf("%w: check its password in registries.yaml", err)
	}
	return err
}

var errTooLarge = Refusef("it is larger than the %d MiB that a bundle may have", MaxPacked>>20)

func parseRollout(text string) (int, error) {
	percent, err := strconv.Atoi(strings.TrimSuffix(cmp.Or(text, "100"), "%"))
	if err != nil || percent < 0 || percent > 100 {
		return 0, Refusef("its rollout %.20q is no percentage from 0 to 100", text)
	}
	return percent, nil
}
