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
	Volumes []Volume
	Copy    Copy
	// Replaced holds what was there before. It is empty if there was nothing.
	Replaced string
	// Unplaced maps the manifests directories that lite does not write to, to
	// where their archived files now are.
	Unplaced map[string]string
}

// Restore replaces the database, the keys and the manifests of a data directory with those of an archive. Any volumes go to
// the storage directory, unless that is "". It takes the directory's lock, and acts as its owner.
func Restore(ctx context.Context, archive *Archive, dir datadir.Dir, storage string) (restored Restored, err error) {
	if err := archive.checkHead(ctx); err != nil {
		return Restored{}, err
	}
	volumes, err := placeVolumes(archive.header, dir, storage)
	if err != nil {
		return Restored{}, err
	}
	err = dir.AsOwner(func() error {
		restored, err = restore(ctx, archive, dir, volumes)
		return err
	})
	return restored, err
}

func restore(ctx context.Context, archive *Archive, dir datadir.Dir, volumes []Volume) (Restored, error) {
	lock, err := dir.Lock()
	if err != nil {
		return Restored{}, err
	}
	defer func() { _ = lock.Unlock() }()
	if _, err := Resume(dir); err != nil {
		return Restored{}, err
	}
	directories := &unpacker{dir: dir, volumes: volumes}
	p, err := stage(ctx, archive, dir, directories.unpack)
	if err != nil {
		return Restored{}, err
	}
	p.Swaps = directories.swaps
	if err := keepRevocations(ctx, dir); err != nil {
		return Restored{}, err
	}
	if err := repoint(ctx, dir, volumes); err != nil {
		return Restored{}, errors.Join(fmt.Errorf("giving the volumes their new paths: %w", err), discard(dir))
	}

	p.Dirs = []string{dbDir}
	// What --auto-restore sets aside has no keys, and neither has a backup of it.
	if names, _ := entries(staged(dir, pkiDir)); len(names) > 0 {
		p.Dirs = append(p.Dirs, pkiDir)
	}
	h := archive.header
	result := Restored{Archive: archive.Name, Header: h, Volumes: volumes, Copy: directories.copy, Unplaced: map[string]string{}}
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
	if len(h.Config) > 0 {
		if err := os.Rename(staged(dir, configDir), staged(dir, restoredConfigDir)); err == nil {
			p.Dirs = append(p.Dirs, restoredConfigDir)
		}
	}
	result.Replaced, err = p.commit(dir)
	return result, err
}

func keepRevocations(ctx context.Context, dir datadir.Dir) error {
	revoked, _, err := review(ctx, staged(dir, dbDir), dir)
	if err == nil {
		err = revoke(ctx, dir, revoked)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("keeping revocations in force: %w", err), discard(dir))
	}
	return nil
}

// Rewind replaces only the database, with that of one of the directory's own archives. The caller holds the directory's lock.
func Rewind(ctx context.Context, path string, dir datadir.Dir) error {
	p, err := stageOwn(ctx, path, dir)
	if err != nil {
		return err
	}
	if err := keepRevocations(ctx, dir); err != nil {
		return err
	}
	_, err = p.commit(dir)
	return err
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

// stage unpacks and checks an archive's head beside the live files, and leaves the rest to its caller.
func stage(
	ctx context.Context, archive *Archive, dir datadir.Dir, rest func(context.Context, *archiveReader) error,
) (p journal, err error) {
	if err := needSpace(string(dir), archive.size); err != nil {
		return p, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(archive.unusable(err), discard(dir))
		}
	}()
	err = archive.read(ctx, func(a *archiveReader) error {
		err := a.walk(ctx, func(name string, _ int64, content io.Reader) error {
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
		if err != nil {
			return err
		}
		return rest(ctx, a)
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

// stageOwn stages only the database of one of the directory's own archives, whose Secrets the present keys can then read.
func stageOwn(ctx context.Context, path string, dir datadir.Dir) (p journal, err error) {
	err = withOwn(path, dir, func(archive *Archive) error {
		if err := archive.checkHead(ctx); err != nil {
			return err
		}
		p, err = stage(ctx, archive, dir, func(context.Context, *archiveReader) error { return nil })
		return err
	})
	if err != nil {
		return p, err
	}
	if err := encryption.Adopt(encryption.Path(dir), staged(dir, pkiDir, encryption.FileName)); err != nil {
		return p, errors.Join(err, discard(dir))
	}
	p.Dirs = []string{dbDir}
	return p, nil
}

// restoreDatabase replaces only the database, with that of the newest backup of
// this cluster that proves good. The caller holds the directory's lock.
func (s Setup) restoreDatabase(ctx context.Context, dir datadir.Dir, reason string, rejected func(error)) (Restored, error) {
	list, err := s.Own(dir)
	if err != nil {
		return Restored{}, err
	}
	for _, e := range list {
		p, err := stageOwn(ctx, e.Path, dir)
		// An older backup is no answer to a lack of room or of file descriptors.
		if ctx.Err() != nil || errors.Is(err, errNoSpace) || errors.Is(err, unix.ENOSPC) ||
			errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) {
			return Restored{}, err
		}
		if err != nil {
			rejected(err)
			continue
		}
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

func discard(dir datadir.Dir) error {
	if err := discardVolumes(dir); err != nil {
		return err
	}
	return os.RemoveAll(staged(dir))
}
