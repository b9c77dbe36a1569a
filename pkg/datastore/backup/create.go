package backup

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"time"

	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore"
	"github.com/lite/lite/pkg/pki"
)

// churn is the keys that change all the time and are not worth a backup.
var churn = []string{"/registry/leases/", "/registry/events/", "/registry/masterleases/", "/registry/peerserverleases/"}

// StoreOptions says where a data directory keeps its database and its marker.
func StoreOptions(dir datadir.Dir) datastore.Options {
	return datastore.Options{Dir: dir.DB(), Marker: dir.Join("datastore.json")}
}

// Source is a data directory whose lock the caller holds, with its open store.
// Its methods must not run concurrently with each other.
type Source struct {
	DataDir datadir.Dir
	Store   *datastore.Store
	Setup
}

// Progress gets the share of a backup that is done. It may be nil.
type Progress func(done float64)

// Export streams an archive to w. It uses dir for a copy of the database.
func (s Source) Export(ctx context.Context, w io.Writer, dir string, progress Progress) (Header, error) {
	if err := s.checkSpace(dir, Manual); err != nil {
		return Header{}, err
	}
	return s.write(ctx, w, Manual, dir, progress)
}

func (s Source) write(ctx context.Context, w io.Writer, kind Kind, dir string, progress Progress) (h Header, err error) {
	if progress == nil {
		progress = func(float64) {}
	}
	files, err := s.collect()
	if err != nil {
		return h, err
	}
	h = Header{
		Format: format, Kind: kind, Created: time.Now().UTC().Truncate(time.Second), Version: s.Version,
		Cluster: clusterID(s.DataDir), AgeSeconds: s.Store.Age().Seconds(),
		OtherManifests: s.otherManifests(), Skipped: files.skipped[:min(len(files.skipped), 20)],
	}
	// Taken first, so that a change in between causes another backup.
	if h.Fingerprint, err = s.fingerprint(ctx, files); err != nil {
		return h, err
	}

	scratch := s.scratch(dir)
	if err := errors.Join(os.RemoveAll(scratch), os.Mkdir(scratch, 0o700)); err != nil {
		return h, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	snapshot := filepath.Join(scratch, datastore.FileName)
	if h.Revision, err = s.Store.Snapshot(ctx, snapshot, func(done float64) { progress(done / 2) }); err != nil {
		return h, err
	}

	archive, err := newArchiveWriter(w, h)
	if err != nil {
		return h, err
	}
	if err := addDatabase(ctx, archive, snapshot, func(done float64) { progress(0.5 + done/2) }); err != nil {
		return h, err
	}
	for _, m := range files.members {
		// Reading it whole keeps size and content together if it is being edited.
		data, err := os.ReadFile(m.path)
		if err == nil {
			err = archive.addBytes(m.name, data)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return h, err
		}
	}
	return h, archive.close()
}

// scratch has a fixed name, so that the next backup clears what a crash left.
func (s Source) scratch(dir string) string {
	return filepath.Join(dir, ".snapshot-"+clusterID(s.DataDir)+".tmp")
}

func addDatabase(ctx context.Context, archive *archiveWriter, snapshot string, progress Progress) error {
	f, err := os.Open(snapshot)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	done := 0
	return archive.add(databaseName, info.Size(), readerFunc(func(p []byte) (int, error) {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		n, err := f.Read(p)
		done += n
		progress(float64(done) / float64(info.Size()))
		return n, err
	}))
}

func (s Source) collect() (*collector, error) {
	c := &collector{}
	c.addRoot(pkiPart, s.DataDir.PKI())
	if len(c.skipped) > 0 {
		return nil, fmt.Errorf("a backup is no use without the keys: %s", c.skipped[0])
	}
	c.fence(string(s.DataDir))
	c.fence(s.Dir(s.DataDir))
	c.addRoot(manifestsPart, s.DataDir.Manifests())
	for i, dir := range s.otherManifests() {
		c.addRoot(path.Join(otherManifestsPart, strconv.Itoa(i+1)), dir)
	}
	return c, nil
}

func (s Source) otherManifests() (dirs []string) {
	for _, dir := range s.ManifestsDirs {
		if dir != s.DataDir.Manifests() {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func (s Source) fingerprint(ctx context.Context, files *collector) (string, error) {
	objects, err := s.Store.Fingerprint(ctx, churn...)
	if err != nil {
		return "", err
	}
	lines := []byte(objects)
	for _, m := range files.members {
		data, err := os.ReadFile(m.path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		sum := sha256.Sum256(data)
		lines = append(lines, sumLine(m.name, sum[:])...)
	}
	sum := sha256.Sum256(lines)
	return hex.EncodeToString(sum[:16]), nil
}

// clusterID is derived from a key that a cluster keeps for life. It is empty if
// there is no such key.
func clusterID(dir datadir.Dir) string {
	key, err := os.ReadFile(pki.In(dir.PKI()).ServerCA.Key)
	if err != nil {
		return ""
	}
	sum := sha256.Sum256(key)
	return hex.EncodeToString(sum[:6])
}

// WriteFile makes a new file of mode 0600, which appears only once it is whole
// and on disk. It never replaces one.
func WriteFile(path string, write func(io.Writer) error) (err error) {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists: remove it or choose another name", path)
	}
	temporary := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".tmp")
	_ = os.Remove(temporary) // If it stays, creating it fails below.
	defer func() { _ = os.Remove(temporary) }()
	if err := createFile(temporary, write); err != nil {
		if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == temporary {
			return fmt.Errorf("writing %s: %w", path, failed.Err)
		}
		return err
	}
	return rename(temporary, path)
}
