package upgrade

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/ulikunitz/xz"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/signing"
	"github.com/lite/lite/pkg/yamltext"
)

const (
	sumsName, signatureName = "SHA256SUMS", "SHA256SUMS.sig"
	largestRelease          = 1 << 30
	largestSums             = 1 << 20
	// stallLimit ends a download over a link that has died.
	stallLimit = 2 * time.Minute
)

// source is a file or a URL.
type source struct {
	path string
	url  *url.URL
}

func parseSource(text string) source {
	if u, err := url.Parse(text); err == nil && (u.Scheme == "https" || u.Scheme == "http") {
		return source{u.Path, u}
	}
	return source{path: text}
}

func (s source) String() string {
	if s.url != nil {
		return s.url.Scheme + "://" + s.url.Host + s.url.Path
	}
	return s.path
}

func (s source) beside(name string) source {
	if s.url != nil {
		return parseSource(s.url.ResolveReference(&url.URL{Path: name}).String())
	}
	return source{path: filepath.Join(filepath.Dir(s.path), name)}
}

func (s source) read(ctx context.Context, use func(io.Reader) error) error {
	if s.url == nil {
		f, err := os.Open(s.path)
		if err != nil {
			return err
		}
		return errors.Join(use(f), f.Close())
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallLimit, func() { cancel(fmt.Errorf("nothing has arrived for %v", stallLimit)) })
	defer stall.Stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url.String(), nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return fmt.Errorf("%s: %w", s, errors.Unwrap(err))
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: the server answers %s", s, response.Status)
	}
	return use(io.TeeReader(response.Body, progress{stall}))
}

type progress struct{ stall *time.Timer }

func (p progress) Write(data []byte) (int, error) {
	p.stall.Reset(stallLimit)
	return len(data), nil
}

func (s source) small(ctx context.Context) (data []byte, err error) {
	err = s.read(ctx, func(r io.Reader) error {
		data, err = io.ReadAll(io.LimitReader(r, largestSums))
		return err
	})
	return data, err
}

// checksum returns the one that s must have: the given one, or that in the SHA256SUMS beside it. keyFile, if any, must have signed that.
func (s source) checksum(ctx context.Context, given, keyFile string) (string, error) {
	if given = strings.ToLower(strings.TrimSpace(given)); given != "" && keyFile == "" {
		return given, nil
	}
	if s.url != nil && s.url.Scheme == "http" && keyFile == "" {
		return "", errors.New("anyone on the way could change what comes over plain HTTP: use https, pass --sha256, or set upgrade-key")
	}
	sums, err := s.beside(sumsName).small(ctx)
	if err != nil && keyFile == "" {
		return "", fmt.Errorf("there is no checksum: %w: put the release's %s beside it, or pass --sha256", err, sumsName)
	} else if err != nil {
		return "", fmt.Errorf("upgrade-key is set, so the release's signed %s must be beside it: %w", sumsName, err)
	}
	if keyFile != "" {
		if err := s.checkSignature(ctx, sums, keyFile); err != nil {
			return "", err
		}
	}
	for lines := bufio.NewScanner(yamltext.NewReader(bytes.NewReader(sums))); lines.Scan(); {
		sum, name, _ := strings.Cut(strings.TrimSpace(lines.Text()), " ")
		if sum = strings.ToLower(sum); path.Base(strings.TrimLeft(name, " *")) != path.Base(s.path) {
			continue
		} else if len(sum) != 2*sha256.Size {
			return "", fmt.Errorf("%s has no SHA-256 checksum for %s: write it with sha256sum", s.beside(sumsName), path.Base(s.path))
		}
		if given != "" && given != sum {
			return "", fmt.Errorf("--sha256 is not the checksum in %s", s.beside(sumsName))
		}
		return sum, nil
	}
	return "", fmt.Errorf("%s has no line for %s: keep the release's own file name", s.beside(sumsName), path.Base(s.path))
}

func (s source) checkSignature(ctx context.Context, sums []byte, keyFile string) error {
	keys, err := signing.ReadKeys([]string{keyFile})
	if err != nil {
		return fmt.Errorf("upgrade-key: %w", err)
	}
	text, err := s.beside(signatureName).small(ctx)
	if err != nil {
		return fmt.Errorf("upgrade-key is set, and there is no signature: %w", err)
	}
	if keys.Verify(signing.Sum(sums), signing.Decode(text)) != "" {
		return nil
	}
	return fmt.Errorf("%s is not a signature of that %s by %s: sign it with `cosign sign-blob`", s.beside(signatureName), sumsName, keyFile)
}

// fetch writes the program to a file, and unpacks nothing before the checksum holds. Only the running binary has no checksum.
func (s source) fetch(ctx context.Context, checksum, to string) error {
	if checksum == "" {
		return copyProgram(s.path, to)
	}
	download, sum := to+".download", sha256.New()
	defer func() { _ = os.Remove(download) }()
	if err := s.read(ctx, func(r io.Reader) error {
		return atomicfile.WriteFrom(download, io.TeeReader(io.LimitReader(r, largestRelease), sum), 0o755)
	}); err != nil {
		return err
	}
	if got := hex.EncodeToString(sum.Sum(nil)); got != checksum {
		return fmt.Errorf("%s has the checksum %s, not %s: get it again", s, got, checksum)
	}
	if !strings.HasSuffix(s.path, ".tar.xz") {
		return atomicfile.Rename(download, to)
	}
	return source{path: download}.read(ctx, func(r io.Reader) error {
		if err := unpack(r, to); err != nil {
			return fmt.Errorf("unpacking %s: %w", s, err)
		}
		return nil
	})
}

func unpack(packed io.Reader, to string) error {
	plain, err := xz.NewReader(bufio.NewReader(packed))
	if err != nil {
		return err
	}
	for archive := tar.NewReader(plain); ; {
		member, err := archive.Next()
		if err == io.EOF {
			return errors.New("it holds no program named lite")
		} else if err != nil {
			return err
		}
		if member.Typeflag == tar.TypeReg && path.Base(member.Name) == "lite" && member.Size <= largestRelease {
			return atomicfile.WriteFrom(to, archive, 0o755)
		}
	}
}
