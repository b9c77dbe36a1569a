package bundle

import (
	"bufio"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/lite/lite/pkg/signing"
)

// SignatureSuffix makes the name of an archive's signature from the archive's.
const SignatureSuffix = ".sig"

// archive is the offer of a file, with a signature beside it as `cosign sign-blob` makes it.
type archive struct {
	digest    digest.Digest
	version   Version
	scratch   string
	open      func(context.Context) (io.ReadCloser, error)
	signature func(context.Context) ([]byte, error)
	// copy is lite's own, which cannot change after it is verified. It is nil until it is needed.
	copy *os.File
}

// FromReader offers the archive that a person hands in.
func FromReader(content io.Reader, signature []byte, scratch string) (Offer, error) {
	a := &archive{scratch: scratch, signature: func(context.Context) ([]byte, error) {
		if len(signature) == 0 {
			return nil, fs.ErrNotExist
		}
		return signature, nil
	}}
	return a, a.read(content, true)
}

// read finds the digest, and makes the copy if keep is set.
func (a *archive) read(content io.Reader, keep bool) (err error) {
	buffered := bufio.NewReader(content)
	start, _ := buffered.Peek(512) // the error comes again
	if strings.HasPrefix(http.DetectContentType(start), "text/html") {
		return errors.New("it answers with a web page, not an archive: check the address, and whether the network wants a login")
	}
	limit := int64(MaxPacked)
	if keep {
		limit = min(limit, roomIn(a.scratch))
	}
	limited := &io.LimitedReader{R: buffered, N: limit + 1}
	content = limited
	if keep {
		if a.copy, err = os.CreateTemp(a.scratch, ".download-"); err != nil {
			return err
		}
		_ = os.Remove(a.copy.Name()) // so a crash leaves nothing
		content = io.TeeReader(content, a.copy)
	}
	if a.digest, err = digest.FromReader(content); err != nil {
		err = fmt.Errorf("the download broke off: %w", err)
	} else if limited.N == 0 && limit < MaxPacked {
		err = noRoomIn(a.scratch)
	} else if limited.N == 0 {
		err = errTooLarge
	}
	if err != nil {
		a.Close()
	}
	return err
}

func (a *archive) Digest() string { return a.digest.String() }

func (a *archive) Close() {
	if a.copy != nil {
		_ = a.copy.Close()
		a.copy = nil
	}
}

func (a *archive) content() io.Reader { return io.NewSectionReader(a.copy, 0, MaxPacked) }

func (a *archive) Describe(ctx context.Context, keys signing.Keys) (Info, error) {
	signedBy, err := a.verify(ctx, keys)
	if err == nil && a.copy == nil {
		err = a.fetch(ctx)
	}
	if err != nil {
		return Info{}, err
	}
	info, err := describeArchive(a.content())
	info.Digest, info.SignedBy, info.Version = a.Digest(), signedBy, a.version
	return info, err
}

func (a *archive) fetch(ctx context.Context) error {
	content, err := a.open(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	offered := a.digest
	if err = a.read(content, true); err == nil && a.digest != offered {
		err = errors.New("it changed while it was being read")
	}
	return err
}

func (a *archive) verify(ctx context.Context, keys signing.Keys) (string, error) {
	if len(keys) == 0 {
		return "", nil
	}
	text, err := a.signature(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return "", Unverified{fmt.Errorf("it is not signed: push it with --key, and put its %s file beside it", SignatureSuffix)}
	} else if err != nil {
		return "", fmt.Errorf("its signature: %w", err)
	}
	sum, _ := hex.DecodeString(a.digest.Encoded()) // read made it
	if id := keys.Verify(sum, signing.Decode(text)); id != "" {
		return id, nil
	}
	return "", errWrongSignature
}

var errWrongSignature = Unverified{errors.New("its signature does not verify with manifests-public-key: " +
	"it was changed after it was signed, or another key signed it")}

func (a *archive) Unpack(_ context.Context, dir string) error { return Unpack(a.content(), dir) }
