package bundle

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/oci/registries"
	"github.com/lite/lite/pkg/signing"
)

// Destination is where a bundle is published.
type Destination interface {
	// Latest returns when the bundle that is there now was made, or the zero time.
	Latest(context.Context) (time.Time, error)
	// Put publishes what Pack has written with info, and returns its digest. signer may be nil.
	Put(ctx context.Context, packed []byte, info Info, signer *signing.Signer) (string, error)
}

// NewDestination takes an oci:// URL, or the path of a file.
func NewDestination(address string, hosts registries.Source, plainHTTP bool) (Destination, error) {
	if !strings.Contains(address, "://") {
		return fileDestination(address), nil
	} else if !strings.HasPrefix(address, ociScheme) {
		return nil, errors.New("lite pushes to oci:// or to a file: for a web server, push to a file, and upload that and its .sig")
	}
	ref, err := parseReference(address)
	if err != nil {
		return nil, err
	}
	tagged, ok := ref.(reference.Tagged)
	if !ok {
		return nil, errors.New("a bundle is pushed to a tag, not to a digest")
	}
	repository, err := remote.NewRepository(ref.Name())
	if err != nil {
		return nil, err
	}
	host := repository.Reference.Host()
	client, local, err := hosts.PushClient(host)
	if err != nil {
		return nil, err
	}
	if configured, _ := client.Credential(context.Background(), host); configured == auth.EmptyCredential {
		client.Credential = dockerLogin
	}
	repository.Client, repository.PlainHTTP = client, plainHTTP || local
	return registryDestination{repository, ref.Name(), tagged.Tag()}, nil
}

// dockerLogin is called only if the registry asks for a password.
func dockerLogin(ctx context.Context, host string) (auth.Credential, error) {
	logins, err := credentials.NewStoreFromDocker(credentials.StoreOptions{})
	if _, noHome := os.UserHomeDir(); err != nil && noHome != nil {
		return auth.EmptyCredential, nil
	} else if err != nil {
		return auth.EmptyCredential, fmt.Errorf("the file of `docker login`: %w", err)
	}
	return credentials.Credential(logins)(ctx, host)
}

type fileDestination string

func (path fileDestination) Latest(context.Context) (time.Time, error) {
	f, err := os.Open(string(path))
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(filepath.Dir(string(path))); err != nil {
			return time.Time{}, fmt.Errorf("%w: make that directory, or mount it", err)
		}
		return time.Time{}, nil
	} else if err != nil {
		return time.Time{}, err
	}
	defer func() { _ = f.Close() }()
	if info, err := f.Stat(); err != nil || info.IsDir() {
		return time.Time{}, cmp.Or(err, fmt.Errorf("%s is a directory: name a file in it, such as site.tar.gz", path))
	}
	info, _ := describeArchive(f) // a broken one is replaced
	return info.Created, nil
}

func (path fileDestination) Put(_ context.Context, packed []byte, _ Info, signer *signing.Signer) (string, error) {
	signatureFile := string(path) + SignatureSuffix
	var err error
	if signer == nil {
		err = hostfs.Remove(signatureFile)
	} else if signature, failed := signer.Sign(signing.Sum(packed)); failed != nil {
		return "", failed
	} else {
		err = atomicfile.Write(signatureFile, []byte(signature), 0o644)
	}
	if err == nil {
		err = atomicfile.Write(string(path), packed, 0o644)
	}
	return digest.FromBytes(packed).String(), err
}

type registryDestination struct {
	*remote.Repository
	name, tag string
}

func (r registryDestination) Latest(ctx context.Context) (time.Time, error) {
	_, body, err := r.FetchReference(ctx, r.tag)
	if errors.Is(err, errdef.ErrNotFound) {
		return time.Time{}, nil
	} else if err != nil {
		return time.Time{}, explainPush(err)
	}
	defer func() { _ = body.Close() }()
	var manifest ocispec.Manifest
	_ = json.NewDecoder(io.LimitReader(body, maxDocument)).Decode(&manifest) // whatever else is there is replaced
	created, _ := time.Parse(time.RFC3339, manifest.Annotations[ocispec.AnnotationCreated])
	return created, nil
}

func explainPush(err error) error {
	switch text := fmt.Sprint(err); {
	case errors.Is(err, http.ErrSchemeMismatch):
		return fmt.Errorf("%w: pass --plain-http", err)
	case errors.Is(err, auth.ErrBasicCredentialNotFound), strings.Contains(text, "code 401"), strings.Contains(text, "code 403"):
		return fmt.Errorf("%w: run `docker login` or `oras login`, as a user who may push", err)
	}
	return withRemedy(err)
}

// Put moves the tag last, so that no device sees the bundle without its signature.
func (r registryDestination) Put(ctx context.Context, packed []byte, info Info, signer *signing.Signer) (string, error) {
	marks := map[string]string{ocispec.AnnotationCreated: info.Created.Format(time.RFC3339), annotationRollout: strconv.Itoa(info.Rollout)}
	if info.Revision != "" {
		marks[ocispec.AnnotationRevision] = info.Revision
	}
	manifest, err := r.put(ctx, "", marks, blob{configType, []byte("{}"), nil},
		blob{contentType, packed, map[string]string{ocispec.AnnotationTitle: "bundle.tar.gz"}})
	if err == nil && signer != nil {
		err = r.sign(ctx, manifest.Digest, signer)
	}
	if err == nil {
		err = r.Tag(ctx, manifest, r.tag)
	}
	return manifest.Digest.String(), explainPush(err)
}

func (r registryDestination) sign(ctx context.Context, d digest.Digest, signer *signing.Signer) error {
	var p payload
	p.Critical.Identity.Reference, p.Critical.Image.Digest, p.Critical.Type = r.name, d, payloadKind
	text, _ := json.Marshal(p) // it has only strings
	signature, err := signer.Sign(signing.Sum(text))
	if err != nil {
		return err
	}
	config, _ := json.Marshal(ocispec.Image{RootFS: ocispec.RootFS{Type: "layers", DiffIDs: []digest.Digest{digest.FromBytes(text)}}})
	_, err = r.put(ctx, tagOf(d)+SignatureSuffix, nil, blob{ocispec.MediaTypeImageConfig, config, nil},
		blob{payloadType, text, map[string]string{annotationSignature: signature}})
	return err
}

type blob struct {
	mediaType   string
	content     []byte
	annotations map[string]string
}

func (b blob) descriptor() ocispec.Descriptor {
	return ocispec.Descriptor{
		MediaType: b.mediaType, Digest: digest.FromBytes(b.content), Size: int64(len(b.content)), Annotations: b.annotations,
	}
}

// put uploads a manifest of one layer, under its digest if tag is empty.
func (r registryDestination) put(ctx context.Context, tag string, marks map[string]string, config, layer blob) (ocispec.Descriptor, error) {
	for _, b := range []blob{config, layer} {
		if err := r.Blobs().Push(ctx, b.descriptor(), bytes.NewReader(b.content)); err != nil {
			return ocispec.Descriptor{}, err
		}
	}
	text, _ := json.Marshal(ocispec.Manifest{ // it has only strings and numbers
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest,
		Config: config.descriptor(), Layers: []ocispec.Descriptor{layer.descriptor()}, Annotations: marks,
	})
	d := blob{ocispec.MediaTypeImageManifest, text, nil}.descriptor()
	return d, r.PushReference(ctx, d, bytes.NewReader(text), cmp.Or(tag, d.Digest.String()))
}
