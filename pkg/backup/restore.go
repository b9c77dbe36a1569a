package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore/encryption"
	"github.com/lite/lite/pkg/datastore/sqlite"
)

// Restored describes a finished restore.
type Restored struct {
	Archive string
	Header  Header
	// Replaced holds what was there before. It is empty if there was nothing.
	Replaced string
	// Unplaced maps the manifests directories that lite does not write to, to
	// where their archived files now are.
	Unplaced map[string]string
}

// Verify checks a whole archive against its checksums, and writes nothing. It
// returns the header and the size of the contents.
func Verify(ctx context.Context, path string) (Header, int64, error) {
	archive, err := openVerified(ctx, path)
	if err != nil {
		return Header{}, 0, err
	}
	return archive.header, archive.size, archive.Close()
}

// verifiedArchive is an open archive whose checksums hold.
type verifiedArchive struct {
	*os.File
	header Header
	size   int64 // of the contents
}

func openVerified(ctx context.Context, path string) (v verifiedArchive, err error) {
	v.File, err = openArchive(path)
	if err != nil {
		return v, fmt.Errorf("cannot use %s: %w", path, err)
	}
	err = readArchive(v.File, func(a *archiveReader) error {
		v.header = a.header
		return a.walk(ctx, func(_ string, n int64, _ io.Reader) error { v.size += n; return nil })
	})
	if err != nil {
		_ = v.Close()
		return v, fmt.Errorf("cannot use %s: %w", path, err)
	}
	return v, nil
}

// Restore replaces the database, the keys and the manifests of a data directory
// with those of an archive. It takes the directory's lock, and acts as its owner.
func Restore(ctx context.Context, path string, dir datadir.Dir) (restored Restored, err error) {
	archive, err := openVerified(ctx, path)
	if err != nil {
		return Restored{}, err
	}
	defer func() { _ = archive.Close() }()
	err = dir.AsOwner(func() error {
		restored, err = restore(ctx, archive, dir)
		return err
	})
	return restored, err
}

func restore(ctx context.Context, archive verifiedArchive, dir datadir.Dir) (Restored, error) {
	lock, err := dir.Lock()
	if err != nil {
		return Restored{}, err
	}
	defer func() { _ = lock.Unlock() }()
	if _, err := Resume(dir); err != nil {
		return Restored{}, err
	}
	p, err := stage(ctx, archive, dir)
	if err != nil {
		return Restored{}, err
	}
	revoked, _, err := review(ctx, staged(dir, dbDir), dir)
	if err == nil {
		err = revoke(ctx, dir, revoked)
	}
	if err != nil {
		return Restored{}, errors.Join(fmt.Errorf("keeping revocations in force: %w", err), discard(dir))
	}

	p.Dirs = []string{dbDir}
	// What --auto-restore sets aside has no keys, and neither has a backup of it.
	if names, _ := entries(staged(dir, pkiDir)); len(names) > 0 {
		p.Dirs = append(p.Dirs, pkiDir)
	}
	h := archive.header
	result := Restored{Archive: archive.Name(), Header: h, Unplaced: map[string]string{}}
	for i, original := range h.OtherManifests {
		result.Unplaced[original] = dir.Join(otherManifestsDir, strconv.Itoa(i+1))
	}
	if replaceable(dir, dir.Manifests()) {
		p.Dirs = append(p.Dirs, manifestsDir)
		all, _ := os.ReadDir(staged(dir, manifestsDir)) // The archive may have no manifests.
		for _, entry := range all {
			if ignored(entry.Name()) {
				p.Hidden = append(p.Hidden, entry.Name())
			}
		}
	} else if names, _ := entries(staged(dir, manifestsDir)); len(names) > 0 {
		result.Unplaced[dir.Manifests()] = dir.Join(otherManifestsDir, "0")
		err := atomicfile.MkdirAll(staged(dir, otherManifestsDir), 0o700)
		if err == nil {
			err = atomicfile.Rename(staged(dir, manifestsDir), staged(dir, otherManifestsDir, "0"))
		}
		if err != nil {
			return Restored{}, errors.Join(err, discard(dir))
		}
	}
	p.Inputs = h.Inputs
	if len(result.Unplaced)+len(p.Inputs) > 0 {
		p.Dirs = append(p.Dirs, otherManifestsDir)
	}
	result.Replaced, err = p.commit(dir)
	return result, err
}

// replaceable reports whether a manifests directory is lite's to change. A link
// or a mount leads to files that someone else keeps.
func replaceable(dir datadir.Dir, manifests string) bool {
	var parent, stat unix.Stat_t
	if err := unix.Lstat(manifests, &stat); err != nil {
		return errors.Is(err, unix.ENOENT)
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR || unix.Stat(string(dir), &parent) != nil || parent.Dev != stat.Dev {
		return false
	}
	// A bind mount has the same device, but nothing can be renamed into it.
	// That is checked before the name, which here does not exist.
	err := unix.Rename(dir.Join(".absent"), filepath.Join(manifests, ".absent"))
	return errors.Is(err, unix.ENOENT) && unix.Access(manifests, unix.W_OK) == nil
}

// stage unpacks and checks an archive beside the live files.
func stage(ctx context.Context, archive verifiedArchive, dir datadir.Dir) (p journal, err error) {
	if err := needSpace(string(dir), archive.size); err != nil {
		return p, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("cannot use %s: %w", archive.Name(), err), discard(dir))
		}
	}()
	err = readArchive(archive.File, func(a *archiveReader) error {
		return a.walk(ctx, func(name string, _ int64, content io.Reader) error {
			path := staged(dir, name)
			if err := atomicfile.MkdirAll(filepath.Dir(path), 0o700); err != nil {
				return err
			}
			if err := createFile(path, copyOf(content)); err != nil {
				return err
			}
			step()
			return atomicfile.Sync(filepath.Dir(path))
		})
	})
	if err != nil {
		return p, err
	}
	p.Revision, err = sqlite.Revive(ctx, staged(dir, databaseName), StoreOptions(dir))
	if damage, ok := errors.AsType[*sqlite.DamageError](err); ok {
		err = errors.New("its database " + damage.Reason)
	}
	return p, err
}

func stageFile(ctx context.Context, path string, dir datadir.Dir) (p journal, err error) {
	archive, err := openVerified(ctx, path)
	if err != nil {
		return p, err
	}
	defer func() { _ = archive.Close() }()
	return stage(ctx, archive, dir)
}

// restoreDatabase replaces only the database, with that of the newest backup of
// this cluster that proves good. The caller holds the directory's lock.
func (s Setup) restoreDatabase(ctx context.Context, dir datadir.Dir, reason string, rejected func(error)) (Restored, error) {
	list, err := s.Own(dir)
	if err != nil {
		return Restored{}, err
	}
	for _, e := range list {
		p, err := stageFile(ctx, e.Path, dir)
		// An older backup is no answer to a lack of room or of file descriptors.
		if ctx.Err() != nil || errors.Is(err, errNoSpace) || errors.Is(err, unix.ENOSPC) ||
			errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) {
			return Restored{}, err
		}
		if err != nil {
			rejected(err)
			continue
		}
		if err := encryption.Adopt(encryption.Path(dir), staged(dir, pkiDir, encryption.FileName)); err != nil {
			return Restored{}, errors.Join(err, discard(dir))
		}
		p.Dirs = []string{dbDir}
		p.Loss = fmt.Sprintf("the database %s, so the cluster went back to %s, and every later change is lost",
			reason, e.Created.Format(time.RFC3339))
		// A damaged database is no evidence on which to lock an agent out unattended.
		if back, _ := readAccess(ctx, sqlite.Options{Dir: staged(dir, dbDir)}); len(back.grants) > 0 { // stage has checked it
			p.Loss += " (these have access, even if it was revoked since: " + strings.Join(Holders(back.grants), ", ") + ")"
		}
		replaced, err := p.commit(dir)
		return Restored{Archive: e.Path, Header: e.Header, Replaced: replaced}, err
	}
	return Restored{}, fmt.Errorf("%s holds no good backup of this cluster", s.Dir(dir))
}

func staged(dir datadir.Dir, elem ...string) string {
	return dir.Join(append([]string{"restore.tmp"}, elem...)...)
}

func discard(dir datadir.Dir) error { return os.RemoveAll(staged(dir)) }
