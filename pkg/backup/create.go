package backup

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore/sqlite"
	"github.com/lite/lite/pkg/pki"
)

// ignoredKeys change all the time and are not worth a backup.
var ignoredKeys = []string{"/registry/leases/", "/registry/events/", "/registry/masterleases/", "/registry/peerserverleases/"}

// StoreOptions says where a data directory keeps its database and its marker.
func StoreOptions(dir datadir.Dir) sqlite.Options {
	return sqlite.Options{Dir: dir.DB(), Marker: dir.Join("datastore.json")}
}

// Source is a data directory whose lock the caller holds, with its open store.
// Its methods must not run concurrently with each other.
type Source struct {
	DataDir datadir.Dir
	Store   *sqlite.Store
	Setup
}

// Progress gets the share of a backup that is done. It may be nil.
type Progress func(done float64)

func (p Progress) tell(done float64) {
	if p != nil {
		p(done)
	}
}

// Capture is a backup that has yet to be written. It no longer needs the store.
type Capture struct {
	Header   Header
	snapshot *os.File // it has no name, so a crash leaves nothing
	members  []member
}

// Capture copies the database to the first place that has room: dir if that is
// given, the data directory, or another.
func (s Source) Capture(ctx context.Context, dir string, progress Progress) (*Capture, error) {
	places := s.scratchDirs(s.DataDir)
	if dir != "" {
		places = slices.Insert(places, 0, dir)
	}
	return s.capture(ctx, Manual, places, progress)
}

func (s Source) capture(ctx context.Context, kind Kind, places []string, progress Progress) (_ *Capture, err error) {
	files, err := s.collect()
	if err != nil {
		return nil, err
	}
	c := &Capture{members: files.members, Header: Header{
		Format: format, Kind: kind, Created: time.Now().UTC().Truncate(time.Second), Version: s.Version,
		Cluster: clusterID(s.DataDir), AgeSeconds: s.Store.Age().Seconds(),
		OtherManifests: s.otherManifests(s.DataDir), Inputs: files.inputs, Skipped: files.skipped[:min(len(files.skipped), 20)],
	}}
	// Taken first, so that a change in between causes another backup.
	c.Header.Fingerprint, err = s.fingerprint(ctx, files)
	if err != nil {
		return nil, err
	}
	size, err := s.Store.UsedBytes(ctx)
	if err != nil {
		return nil, err
	}
	scratch, err := makeScratch(places, scratchName(s.DataDir), size)
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(scratch) }() // The next backup tries again.
	snapshot := filepath.Join(scratch, sqlite.FileName)
	c.Header.Revision, err = s.Store.Snapshot(ctx, snapshot, func(done float64) { progress.tell(done / 2) })
	if err != nil {
		return nil, err
	}
	c.snapshot, err = os.Open(snapshot)
	return c, err
}

// Write streams the archive to w, and ends the capture.
func (c *Capture) Write(ctx context.Context, w io.Writer, progress Progress) error {
	defer func() { _ = c.snapshot.Close() }()
	archive, err := newArchiveWriter(w, c.Header)
	if err != nil {
		return err
	}
	if err := addDatabase(ctx, archive, c.snapshot, func(done float64) { progress.tell(0.5 + done/2) }); err != nil {
		return err
	}
	for _, m := range c.members {
		// Reading it whole keeps size and content together if it is being edited.
		data, err := os.ReadFile(m.path)
		if err == nil {
			err = archive.addBytes(m.name, data)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return archive.close()
}

func addDatabase(ctx context.Context, archive *archiveWriter, f *os.File, progress Progress) error {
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
	c.addRoot(pkiDir, s.DataDir.PKI())
	if len(c.skipped) > 0 {
		return nil, fmt.Errorf("a backup is no use without the keys: %s", c.skipped[0])
	}
	c.exclude(string(s.DataDir))
	c.exclude(s.Dir(s.DataDir))
	c.addRoot(manifestsDir, s.DataDir.Manifests())
	for i, dir := range s.otherManifests(s.DataDir) {
		c.addRoot(path.Join(otherManifestsDir, strconv.Itoa(i+1)), dir)
	}
	c.addInputs(s.DataDir)
	return c, c.failure
}

func (s Setup) otherManifests(dataDir datadir.Dir) (dirs []string) {
	for _, dir := range s.ManifestsDirs {
		if dir != dataDir.Manifests() {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func (s Source) fingerprint(ctx context.Context, files *collector) (string, error) {
	objects, err := s.Store.Fingerprint(ctx, ignoredKeys...)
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
// and on disk. It never replaces one, not even one that appears meanwhile.
func WriteFile(path string, write func(io.Writer) error) (err error) {
	if _, err := os.Lstat(path); err == nil {
		return errExists(path)
	}
	temporary := filepath.Join(filepath.Dir(path), ".backup-"+rand.Text()+".tmp")
	defer func() { _ = os.Remove(temporary) }()
	if err := createFile(temporary, write); err != nil {
		if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == temporary {
			return fmt.Errorf("writing %s: %w", path, failed.Err)
		}
		return err
	}
	return publish(temporary, path)
}
