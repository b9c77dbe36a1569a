// Package backup writes, keeps and restores archives of a data directory.
//
// An archive is a gzipped tar file, which may be encrypted with age. Its head has only regular files:
//
//	lite-backup.json       the Header, always first
//	db/state.db            a snapshot of the database
//	pki/...                the keys and certificates
//	manifests/...          the default manifests directory
//	other-manifests/N/...  the Nth of Header.OtherManifests, from 1
//	other-manifests/inputs/N/...  the Nth of Header.Inputs, from 1
//	config/N/...           the Nth of Header.Config, from 1
//	SHA256SUMS             of all the above, as sha256sum writes it
//
// Format 1 has no config, and ends there. Format 2 goes on with whole directories, which can be far larger:
//
//	volumes/NAME/...       each of Header.Volumes
//	images/..., static/..., sources/...  those of the data directory
//	lite-backup-end.json   the checksum of these directories, and what is wrong with their copy
package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/lite/lite/pkg/backup/s3"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore/sqlite"
	"github.com/lite/lite/pkg/ioerr"
)

// An archive has the lowest format that can hold it, so that an earlier lite restores all that it could.
const (
	plainFormat = 1
	format      = 2
)

const (
	headerName   = "lite-backup.json"
	sumsName     = "SHA256SUMS"
	databaseName = dbDir + "/" + sqlite.FileName

	dbDir             = "db"
	pkiDir            = "pki"
	manifestsDir      = "manifests"
	otherManifestsDir = "other-manifests"
	configDir         = "config"
)

// Kind says why a backup was taken.
type Kind string

// The kinds of backup. Only manual ones are never deleted.
const (
	Manual    Kind = "manual"
	Scheduled Kind = "scheduled"
	Upgrade   Kind = "upgrade"
)

// partial takes the place of the kind in the name of a backup whose Copy has faults. Its header comes too early to say so.
const partial Kind = "partial"

// Header describes an archive.
type Header struct {
	Format  int       `json:"format"`
	Kind    Kind      `json:"kind"`
	Created time.Time `json:"created"`
	// Version is that of the lite which last ran on the data.
	Version  string `json:"version"`
	Revision int64  `json:"revision"`
	// Cluster tells clusters apart that share a backup directory.
	Cluster string `json:"cluster"`
	// AgeSeconds is the database's own clock, which schedules the next backup.
	AgeSeconds float64 `json:"ageSeconds"`
	// Fingerprint is equal for backups that differ only in Leases and Events.
	Fingerprint string `json:"fingerprint"`
	// OtherManifests are the manifests directories besides the default one.
	OtherManifests []string `json:"otherManifests,omitempty"`
	// Inputs are the files outside those directories that kustomizations read.
	// A relative path is in the data directory.
	Inputs []string `json:"inputs,omitempty"`
	// Skipped names the manifest files that could not be read, with the reason.
	Skipped []string `json:"skipped,omitempty"`

	// The rest is of format 2. Its paths are those on the machine that took the backup.
	DataDir datadir.Dir `json:"dataDir,omitempty"`
	Config  []string    `json:"config,omitempty"`
	Volumes []string    `json:"volumes,omitempty"`
	// VolumeBytes is the room that the volumes take, and DataBytes that of the other directories.
	VolumeBytes int64 `json:"volumeBytes,omitempty"`
	DataBytes   int64 `json:"dataBytes,omitempty"`
}

type archiveWriter struct {
	tar     *tar.Writer
	created time.Time
	sums    bytes.Buffer
}

func newArchiveWriter(w io.Writer, h Header) (*archiveWriter, error) {
	data, err := json.MarshalIndent(h, "", "  ")
	if err != nil {
		return nil, err
	}
	a := &archiveWriter{tar: tar.NewWriter(w), created: h.Created}
	return a, a.addBytes(headerName, append(data, '\n'))
}

func (a *archiveWriter) add(name string, size int64, content io.Reader) error {
	if err := a.tar.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: a.created}); err != nil {
		return err
	}
	digest := sha256.New()
	if _, err := io.CopyN(io.MultiWriter(a.tar, digest), content, size); err != nil {
		return err
	}
	a.sums.WriteString(sumLine(name, digest.Sum(nil)))
	return nil
}

func (a *archiveWriter) addBytes(name string, data []byte) error {
	return a.add(name, int64(len(data)), bytes.NewReader(data))
}

func (a *archiveWriter) endHead() error { return a.addBytes(sumsName, bytes.Clone(a.sums.Bytes())) }

func sumLine(name string, sum []byte) string {
	if escaped := strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`).Replace(name); escaped != name {
		return fmt.Sprintf("\\%x  %s\n", sum, escaped)
	}
	return fmt.Sprintf("%x  %s\n", sum, name)
}

var errForeign = errors.New("it is not a lite backup")

type archiveReader struct {
	header Header
	gzip   *gzip.Reader
	tar    *tar.Reader
	sums   bytes.Buffer
}

// newArchiveReader reads no further than the header.
func newArchiveReader(r io.Reader) (*archiveReader, error) {
	zip, err := gzip.NewReader(r)
	if errors.Is(err, gzip.ErrHeader) || err == io.EOF || err == io.ErrUnexpectedEOF {
		return nil, errForeign
	} else if err != nil {
		return nil, err
	}
	a := &archiveReader{gzip: zip, tar: tar.NewReader(zip)}
	entry, err := a.tar.Next()
	if ioerr.Unread(err) {
		return nil, ioerr.Explain(err)
	} else if err != nil || entry.Name != headerName || entry.Size > 1<<20 {
		return nil, errForeign
	}
	data, err := io.ReadAll(a.tar)
	if err != nil {
		return nil, damaged(err)
	}
	if json.Unmarshal(data, &a.header) != nil || a.header.Format < 1 {
		return nil, errForeign
	}
	if a.header.Format > format {
		return nil, fmt.Errorf("it has format %d, and this lite reads only %d: use lite %s", a.header.Format, format, a.header.Version)
	}
	sum := sha256.Sum256(data)
	a.sums.WriteString(sumLine(headerName, sum[:]))
	return a, nil
}

// walk hands each file of the head to visit, and then checks that as a whole. Only
// if it returns nil can what visit saw be trusted; the names are safe at once.
func (a *archiveReader) walk(ctx context.Context, visit func(name string, size int64, content io.Reader) error) error {
	seen := map[string]bool{}
	for {
		entry, err := a.tar.Next()
		if err != nil {
			return damaged(err)
		}
		if entry.Name == sumsName {
			return a.finish(seen)
		}
		if entry.Typeflag != tar.TypeReg || !belongs(entry.Name) || seen[entry.Name] {
			return fmt.Errorf("it holds %q, which no lite backup does", entry.Name)
		}
		seen[entry.Name] = true
		digest := sha256.New()
		content := a.content(ctx, digest)
		if err := visit(entry.Name, entry.Size, content); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, content); err != nil {
			return err
		}
		a.sums.WriteString(sumLine(entry.Name, digest.Sum(nil)))
	}
}

// content reads the current member into a checksum.
func (a *archiveReader) content(ctx context.Context, digest io.Writer) io.Reader {
	return io.TeeReader(readerFunc(func(p []byte) (int, error) {
		n, err := a.tar.Read(p)
		if err != nil && err != io.EOF {
			return n, damaged(err)
		} else if ctx.Err() != nil {
			return n, ctx.Err()
		}
		return n, err
	}), digest)
}

func (a *archiveReader) finish(seen map[string]bool) error {
	sums, err := io.ReadAll(io.LimitReader(a.tar, int64(a.sums.Len())+1))
	if err != nil {
		return damaged(err)
	}
	if !bytes.Equal(sums, a.sums.Bytes()) {
		return errors.New("it is damaged: its checksums do not match")
	}
	if !seen[databaseName] {
		return errors.New("it holds no database")
	}
	if a.header.Format > plainFormat {
		return nil
	}
	return a.checkEnd()
}

func (a *archiveReader) checkEnd() error {
	if entry, err := a.tar.Next(); err == nil {
		return fmt.Errorf("it holds %q after its checksums", entry.Name)
	} else if err != io.EOF {
		return damaged(err)
	}
	// gzip checks its own sum at the very end.
	if _, err := io.Copy(io.Discard, a.gzip); err != nil {
		return damaged(err)
	}
	return nil
}

// belongs reports whether name stays inside one of an archive's directories.
func belongs(name string) bool {
	top, _, nested := strings.Cut(name, "/")
	return name == databaseName ||
		nested && isLocal(name) && (top == pkiDir || top == manifestsDir || top == otherManifestsDir || top == configDir)
}

// isLocal is fs.ValidPath without its demand for UTF-8, which Linux does not make.
func isLocal(name string) bool { return fs.ValidPath(strings.ToValidUTF8(name, "?")) }

func damaged(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("it is truncated")
	} else if ioerr.Unread(err) {
		return ioerr.Explain(err)
	} else if errors.As(err, new(s3.Error)) {
		return err
	}
	return fmt.Errorf("it is damaged: %w", err)
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
