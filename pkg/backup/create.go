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

	"filippo.io/age"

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

// Store is the cluster's datastore: SQLite, or a Shared one.
type Store interface {
	// Age times the backups.
	Age() time.Duration
	// UsedBytes is the most that a snapshot takes.
	UsedBytes(context.Context) (int64, error)
	// Snapshot writes a SQLite file.
	Snapshot(ctx context.Context, path string, progress func(float64)) (revision int64, err error)
	Fingerprint(ctx context.Context, ignored ...string) (string, error)
}

// Source is a data directory whose lock the caller holds, with its open store.
// Its methods must not run concurrently with each other.
type Source struct {
	DataDir datadir.Dir
	Store   Store
	// Node is nil if none runs.
	Node Node
	Setup
}

// Content says how much a backup holds.
type Content int

// Each has all of the one before.
const (
	// ClusterOnly is the database, the keys and the manifests.
	ClusterOnly Content = iota
	WithConfig
	WithVolumes
)

// Progress gets the share of a backup that is done. It may be nil.
type Progress func(done float64)

func (p Progress) tell(done float64) {
	if p != nil {
		p(done)
	}
}

// Capture is a backup that has yet to be written. It no longer needs the store.
type Capture struct {
	Header Header
	// Copy is complete after Write.
	Copy Copy

	snapshot    *os.File // it has no name, so a crash leaves nothing
	members     []member
	directories []directory
	node        Node
	recipients  []age.Recipient
}

// Entry describes it once it is written.
func (c *Capture) Entry() Entry {
	return Entry{Header: c.Header, Copy: c.Copy, Encrypted: len(c.recipients) > 0}
}

// Capture is for an archive that leaves the data directory. It copies the database to the first place that has room:
// dir if that is given and nothing needs encrypting, the data directory, or another.
func (s Source) Capture(ctx context.Context, dir string, content Content, progress Progress) (*Capture, error) {
	places := s.scratchDirs(s.DataDir)
	if dir != "" && !s.encryptsIn(dir, s.DataDir) {
		places = slices.Insert(places, 0, dir)
	}
	c, err := s.survey(ctx, Manual, content)
	if err != nil {
		return nil, err
	}
	return c, s.snapshot(ctx, c, places, progress)
}

// survey finds out what a backup would hold. It comes before the snapshot, so that a change in between causes another backup.
func (s Source) survey(ctx context.Context, kind Kind, content Content) (*Capture, error) {
	files, err := s.collect()
	if err != nil {
		return nil, err
	}
	c := &Capture{node: s.Node, Header: Header{
		Format: plainFormat, Kind: kind, Created: time.Now().UTC().Truncate(time.Second), Version: s.Version,
		Cluster: clusterID(s.DataDir), AgeSeconds: s.Store.Age().Seconds(),
		OtherManifests: s.otherManifests(s.DataDir), Inputs: files.inputs,
	}}
	if c.recipients, err = s.recipients(); err != nil {
		return nil, err
	}
	if content >= WithConfig {
		c.Header.Format, c.Header.DataDir, c.Header.Config = format, s.DataDir, s.ConfigFiles
		for i, file := range s.ConfigFiles {
			files.add(configName(i, file), file)
		}
	}
	if content >= WithVolumes {
		if c.directories, err = s.directories(ctx); err != nil {
			return nil, err
		}
		c.noteMissing()
	}
	for _, d := range c.directories {
		if d.claim == "" {
			c.Header.DataBytes += d.state.Bytes
		} else {
			c.Header.Volumes, c.Header.VolumeBytes = append(c.Header.Volumes, d.path), c.Header.VolumeBytes+d.state.Bytes
		}
	}
	c.members, c.Header.Skipped = files.members, files.skipped[:min(len(files.skipped), 20)]
	c.Header.Fingerprint, err = s.fingerprint(ctx, c)
	return c, errors.Join(err, files.failure)
}

func (s Source) snapshot(ctx context.Context, c *Capture, places []string, progress Progress) error {
	size, err := s.Store.UsedBytes(ctx)
	if err != nil {
		return err
	}
	scratch, err := makeScratch(places, scratchName(s.DataDir), size)
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }() // The next backup tries again.
	snapshot := filepath.Join(scratch, sqlite.FileName)
	c.Header.Revision, err = s.Store.Snapshot(ctx, snapshot, func(done float64) { progress.tell(c.headShare() * done / 2) })
	if err != nil {
		return err
	}
	c.snapshot, err = os.Open(snapshot)
	return err
}

// headShare is the part of the progress that comes before the directories.
func (c *Capture) headShare() float64 {
	if len(c.directories) > 0 {
		return 0.1
	}
	return 1
}

// Write streams the archive to w, and ends the capture.
func (c *Capture) Write(ctx context.Context, w io.Writer, progress Progress) error {
	return pack(w, c.recipients, func(w io.Writer) error { return c.writeTar(ctx, w, progress) })
}

func (c *Capture) writeTar(ctx context.Context, w io.Writer, progress Progress) error {
	archive, err := newArchiveWriter(w, c.Header)
	if err == nil {
		err = addDatabase(ctx, archive, c.snapshot, func(done float64) { progress.tell(c.headShare() * (1 + done) / 2) })
	}
	if err := errors.Join(err, c.snapshot.Close()); err != nil {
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
	if err := archive.endHead(); err != nil {
		return err
	}
	if c.Header.Format > plainFormat {
		if err := c.addDirectories(ctx, archive, func(done float64) { progress.tell(c.headShare() + (1-c.headShare())*done) }); err != nil {
			return err
		}
	}
	return archive.tar.Close()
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

func (s Source) fingerprint(ctx context.Context, c *Capture) (string, error) {
	objects, err := s.Store.Fingerprint(ctx, ignoredKeys...)
	if err != nil {
		return "", err
	}
	lines := []byte(objects)
	for _, d := range c.directories {
		lines = append(lines, sumLine(d.name, d.state.Digest[:])...)
	}
	for _, m := range c.members {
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
