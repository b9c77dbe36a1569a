package bundle

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/oci/registries"
	"github.com/lite/lite/pkg/signing"
)

const (
	ociScheme = "oci://"

	// These are Flux's, so that either program takes what the other has pushed.
	configType  = "application/vnd.cncf.flux.config.v1+json"
	contentType = "application/vnd.cncf.flux.content.v1.tar+gzip"

	annotationRollout = "lite.internal/rollout"
	// annotationUnpack is on a layer that oras has made of a directory.
	annotationUnpack = "io.deis.oras.content.unpack"
)

func parseReference(address string) (reference.Named, error) {
	ref, err := reference.ParseDockerRef(strings.TrimPrefix(address, ociScheme))
	if err != nil {
		return nil, fmt.Errorf("%s is not a reference such as oci://registry.example.com/site:stable: %w", address, err)
	}
	return ref, nil
}

// registry is an artifact in a registry.
type registry struct {
	Options
	ref reference.Named
}

// artifact is its offer.
type artifact struct {
	pull       *registries.Pull
	repository string
	digest     digest.Digest
	manifest   ocispec.Manifest
}

func (r *registry) Poll(ctx context.Context, _ bool) (Offer, error) {
	a, err := r.connect("")
	if err != nil {
		return nil, err
	}
	if a.digest, err = a.pull.Resolve(ctx, r.ref); err != nil {
		a.Close()
		return nil, withRemedy(err)
	}
	return a, nil
}

func (r *registry) Recall(text string) (Offer, error) {
	d, err := digest.Parse(text)
	if err != nil {
		return nil, err
	}
	return r.connect(d)
}

func (r *registry) connect(d digest.Digest) (*artifact, error) {
	pull, err := r.Registries.Open(reference.Domain(r.ref), registries.Credential{}, !r.PlainHTTP)
	return &artifact{pull: pull, repository: reference.Path(r.ref), digest: d}, err
}

func (a *artifact) Digest() string { return a.digest.String() }

func (a *artifact) Close() { a.pull.Close() }

// open takes a path such as manifests/TAG.
func (a *artifact) open(ctx context.Context, path string) (io.ReadCloser, error) {
	response, err := send(ctx, a.pull.RoundTrip, registries.Request(http.MethodGet, a.repository, path))
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// document fetches something small, and checks it if path ends in a digest.
func (a *artifact) document(ctx context.Context, path string) ([]byte, error) {
	body, err := a.open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()
	text, err := io.ReadAll(io.LimitReader(body, maxDocument))
	kind, name, _ := strings.Cut(path, "/")
	want, notDigest := digest.Parse(name)
	if err == nil && kind != "referrers" && notDigest == nil && want.Algorithm().FromBytes(text) != want {
		err = Unverified{fmt.Errorf("what came for %s has another digest: it was changed in the registry or on the way", want)}
	}
	return text, err
}

// ErrDamaged is about a layer, which has been downloaded in vain.
var ErrDamaged = errors.New("its content has another digest than it should: it was changed in the registry or on the way, so push it again")

func (a *artifact) decode(ctx context.Context, path string, into any) error {
	text, err := a.document(ctx, path)
	if err == nil && json.Unmarshal(text, into) != nil {
		err = fmt.Errorf("what came for %s is not JSON: check whether the network wants a login", path)
	}
	return err
}

func (a *artifact) Describe(ctx context.Context, keys signing.Keys) (info Info, err error) {
	if len(keys) > 0 {
		if info.SignedBy, err = a.verify(ctx, keys); err != nil {
			return Info{}, err
		}
	}
	if err := a.decode(ctx, "manifests/"+a.Digest(), &a.manifest); err != nil {
		return Info{}, err
	}
	var size int64
	for _, layer := range a.manifest.Layers {
		if size += layer.Size; layer.Size < 0 || layer.Size > MaxPacked || size > MaxPacked {
			return Info{}, errTooLarge
		} else if layer.Digest.Validate() != nil {
			return Info{}, Refusef("it has a layer with no valid digest")
		}
	}
	config := a.manifest.Config.MediaType
	if config == "" || config == ocispec.MediaTypeImageConfig || strings.Contains(config, "docker.container") ||
		strings.Contains(config, "cncf.helm") {
		return Info{}, Refusef("it is an image, an index or a chart, not a bundle: publish one with `lite manifests push`")
	}
	marks := a.manifest.Annotations
	info.Digest, info.Revision = a.Digest(), marks[ocispec.AnnotationRevision]
	info.Created, _ = time.Parse(time.RFC3339, marks[ocispec.AnnotationCreated]) // one with none is older than any other
	info.Rollout, err = parseRollout(marks[annotationRollout])
	return info, err
}

func (a *artifact) Unpack(ctx context.Context, dir string) error {
	u := &unpacker{dir: dir}
	for _, layer := range a.manifest.Layers {
		if layer.MediaType == ocispec.MediaTypeEmptyJSON {
			continue
		}
		if err := a.unpackLayer(ctx, u, layer); err != nil {
			return err
		}
	}
	if layers := a.manifest.Layers; len(layers) == 1 && !isArchive(layers[0]) {
		return unpackUnlessChart(u, layers[0].Annotations[ocispec.AnnotationTitle])
	}
	return nil
}

func isArchive(layer ocispec.Descriptor) bool {
	title := layer.Annotations[ocispec.AnnotationTitle]
	return layer.MediaType == contentType || title == "" || layer.Annotations[annotationUnpack] == "true" ||
		strings.HasSuffix(title, ".tar") || strings.HasSuffix(title, ".tar.gz")
}

// unpackUnlessChart is for the only file of an artifact. One named NAME.tgz may be a chart, or the bundle itself.
func unpackUnlessChart(u *unpacker, name string) error {
	if !strings.HasSuffix(name, chart.ArchiveSuffix) {
		return nil
	}
	f, err := os.Open(filepath.Join(u.dir, name))
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	if !errors.Is(chart.CheckArchive(f), chart.ErrNoChart) {
		return nil
	}
	if err := os.Remove(f.Name()); err != nil {
		return err
	}
	return Unpack(io.NewSectionReader(f, 0, MaxPacked), u.dir)
}

func (a *artifact) unpackLayer(ctx context.Context, u *unpacker, layer ocispec.Descriptor) error {
	body, err := a.open(ctx, "blobs/"+layer.Digest.String())
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	verifier, rest := layer.Digest.Verifier(), &io.LimitedReader{R: body, N: layer.Size}
	content := io.TeeReader(rest, verifier)
	if isArchive(layer) {
		err = u.archive(content)
	} else {
		err = u.file(layer.Annotations[ocispec.AnnotationTitle], content)
	}
	if errors.As(err, new(diskError)) {
		return err
	}
	// Only what has arrived whole can be blamed on the bundle.
	if _, cut := io.Copy(io.Discard, content); cut != nil || rest.N > 0 {
		return fmt.Errorf("the download broke off: %w", cmp.Or(cut, io.ErrUnexpectedEOF))
	} else if !verifier.Verified() {
		return ErrDamaged
	}
	return err
}
