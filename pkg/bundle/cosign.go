package bundle

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/lite/lite/pkg/signing"
)

// cosign keeps the signatures of an artifact in one of two ways: under a tag, and since version 3 as referrers.
const (
	payloadType         = "application/vnd.dev.cosign.simplesigning.v1+json"
	payloadKind         = "cosign container image signature"
	annotationSignature = "dev.cosignproject.cosign/signature"

	sigstoreType  = "application/vnd.dev.sigstore.bundle"
	signPredicate = "https://sigstore.dev/cosign/sign/v1"

	// maxSignatures bounds the requests that a registry can cause.
	maxSignatures = 20
)

// payload is what is signed in the first way.
type payload struct {
	Critical struct {
		Identity struct {
			Reference string `json:"docker-reference"`
		} `json:"identity"`
		Image struct {
			Digest digest.Digest `json:"docker-manifest-digest"`
		} `json:"image"`
		Type string `json:"type"`
	} `json:"critical"`
	Optional *struct{} `json:"optional"`
}

func tagOf(d digest.Digest) string { return d.Algorithm().String() + "-" + d.Encoded() }

// verify returns the ID of a key that has signed the artifact.
func (a *artifact) verify(ctx context.Context, keys signing.Keys) (string, error) {
	failure := error(Unverified{errors.New("it is not signed: push it with --key, or run `cosign sign --key`")})
	for _, way := range []func(context.Context, signing.Keys) (string, error){a.verifyTagged, a.verifyReferrers} {
		switch id, err := way(ctx, keys); {
		case id != "":
			return id, nil
		case err == nil:
			failure = errWrongSignature
		case !errors.Is(err, fs.ErrNotExist):
			return "", fmt.Errorf("its signature: %w", err)
		}
	}
	return "", failure
}

func (a *artifact) verifyTagged(ctx context.Context, keys signing.Keys) (string, error) {
	var signatures ocispec.Manifest
	if err := a.decode(ctx, "manifests/"+tagOf(a.digest)+SignatureSuffix, &signatures); err != nil {
		return "", err
	}
	for _, layer := range signatures.Layers {
		if layer.Digest.Validate() != nil {
			continue
		}
		// The layer's digest is the hash that was signed, so only a payload that verifies is fetched.
		sum, _ := hex.DecodeString(layer.Digest.Encoded())
		id := keys.Verify(sum, signing.Decode([]byte(layer.Annotations[annotationSignature])))
		if id == "" {
			continue
		}
		var signed payload
		if err := a.decode(ctx, "blobs/"+layer.Digest.String(), &signed); err != nil {
			return "", err
		} else if signed.Critical.Type == payloadKind && signed.Critical.Image.Digest == a.digest {
			return id, nil
		}
	}
	return "", nil
}

func (a *artifact) verifyReferrers(ctx context.Context, keys signing.Keys) (string, error) {
	var referrers ocispec.Index
	if a.decode(ctx, "referrers/"+a.Digest(), &referrers) != nil || len(referrers.Manifests) == 0 {
		// A registry without that API has the list under a tag.
		if err := a.decode(ctx, "manifests/"+tagOf(a.digest), &referrers); err != nil {
			return "", err
		}
	}
	found := fs.ErrNotExist
	for _, referrer := range referrers.Manifests[max(0, len(referrers.Manifests)-maxSignatures):] {
		var manifest ocispec.Manifest
		if referrer.Digest.Validate() != nil {
			continue
		} else if err := a.decode(ctx, "manifests/"+referrer.Digest.String(), &manifest); err != nil {
			return "", err
		}
		if layers := manifest.Layers; len(layers) != 1 || !strings.HasPrefix(layers[0].MediaType, sigstoreType) ||
			layers[0].Digest.Validate() != nil {
			continue
		}
		var bundle struct{ DSSEEnvelope envelope }
		if err := a.decode(ctx, "blobs/"+manifest.Layers[0].Digest.String(), &bundle); err != nil {
			return "", err
		} else if id := bundle.DSSEEnvelope.signer(keys, a.digest); id != "" {
			return id, nil
		}
		found = nil
	}
	return "", found
}

// envelope is what is signed in the second way: an in-toto statement in DSSE.
type envelope struct {
	Payload     []byte
	PayloadType string
	Signatures  []struct{ Sig []byte }
}

func (e envelope) signer(keys signing.Keys, of digest.Digest) string {
	type subject struct{ Digest struct{ SHA256 string } }
	var statement struct {
		Subject       []subject
		PredicateType string
	}
	// An attestation by the same key, such as a bill of materials, approves nothing.
	if json.Unmarshal(e.Payload, &statement) != nil || statement.PredicateType != signPredicate ||
		!slices.ContainsFunc(statement.Subject, func(s subject) bool { return "sha256:"+s.Digest.SHA256 == of.String() }) {
		return ""
	}
	sum := signing.Sum(fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(e.PayloadType), e.PayloadType, len(e.Payload), e.Payload))
	for _, signature := range e.Signatures {
		if id := keys.Verify(sum, signature.Sig); id != "" {
			return id
		}
	}
	return ""
}
