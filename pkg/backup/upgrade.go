package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore/sqlite"
)

const (
	// upgradesKept is how many backups from before a change of version are kept.
	upgradesKept = 2
	// unrecordedKubernetes is that of every lite which did not record its own.
	unrecordedKubernetes = "v1.37"
)

// OwedError says that the backup of another version's data has failed. That
// version can still use the data, so this one may start, and must try again.
type OwedError struct {
	Version string
	Err     error
}

func (e *OwedError) Error() string {
	return fmt.Sprintf("there is no backup of the data of lite %s yet: %v", e.Version, e.Err)
}

func (e *OwedError) Unwrap() error { return e.Err }

// Begin takes a backup if another version of lite last ran on the data, and then
// records this one. It runs under the directory's lock, before the store is
// opened, and returns nil if no backup was needed. After any error but an
// *OwedError, the data needs a migration and must be left alone.
func (s Setup) Begin(ctx context.Context, dir datadir.Dir) (*Entry, error) {
	// An export that was killed may be the last for a long time.
	_ = os.RemoveAll(filepath.Join(string(dir), scratchName(dir)))
	last, err := readSetup(dir)
	if err != nil {
		return nil, err
	}
	if !sqlite.Exists(StoreOptions(dir)) || !dir.Outdated() && !s.migrates(last) && cmp.Or(last.Version, s.Version) == s.Version {
		return nil, s.adopt(dir)
	}
	store, err := openLocked(ctx, dir)
	if _, damaged := errors.AsType[*sqlite.DamageError](err); damaged {
		return nil, nil // Open says what to do about that.
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = store.Close() }() // It has written nothing.
	e, err := Source{DataDir: dir, Store: store, Setup: s}.Settle(ctx)
	if owed, ok := errors.AsType[*OwedError](err); ok && (dir.Outdated() || store.NeedsMigration() || s.migrates(last)) {
		return nil, fmt.Errorf("lite %s must migrate the data of lite %s, and does not without a backup: %w: "+
			"mend that, pass another --backup-dir, or run the earlier lite, as nothing was changed", s.Version, owed.Version, owed.Err)
	} else if ok {
		s.Version, s.Kubernetes = last.Version, last.Kubernetes
		_ = s.record(dir) // This only tells the verbs of new directories.
	}
	return e, err
}

// CheckNoMigration keeps a verb from migrating a stopped server's data, which only a start does, after its backup.
func CheckNoMigration(ctx context.Context, dir datadir.Dir) error {
	outdated := dir.Outdated()
	// Open has the error.
	if store, err := sqlite.OpenReadOnly(ctx, StoreOptions(dir)); err == nil {
		outdated = outdated || store.NeedsMigration()
		_ = store.Close() // It has written nothing.
	}
	if outdated {
		return fmt.Errorf("%s is that of an earlier lite: start the server once, which backs it up and migrates it", dir)
	}
	return nil
}

// migrates reports whether Kubernetes changes its minor version, and so may store what the last cannot read.
func (s Setup) migrates(last Setup) bool {
	minor := func(version string) string {
		parts := strings.Split(cmp.Or(version, unrecordedKubernetes), ".")
		return strings.Join(parts[:min(2, len(parts))], ".")
	}
	return last.Version != "" && minor(last.Kubernetes) != minor(s.Kubernetes)
}

// Settle takes the backup that is owed to the last version, and records this one.
func (s Source) Settle(ctx context.Context) (*Entry, error) {
	before := s
	before.Version = cmp.Or(LastSetup(s.DataDir).Version, "unknown")
	e, err := before.CreateForUpgrade(ctx, nil)
	if err != nil {
		return nil, &OwedError{Version: before.Version, Err: err}
	}
	return &e, s.adopt(s.DataDir)
}

// CreateForUpgrade adds a backup of that kind, unless the newest is one of this very state.
func (s Source) CreateForUpgrade(ctx context.Context, progress Progress) (Entry, error) {
	if list, _ := s.Own(s.DataDir); len(list) > 0 && list[0].Kind != Scheduled && list[0].Version == s.Version {
		if same, _ := s.unchangedSince(ctx, list[0], ClusterOnly); same {
			if err := verifyOwn(ctx, list[0].Path, s.DataDir); err == nil {
				return list[0], nil
			}
		}
	}
	e, err := s.Create(ctx, Upgrade, ClusterOnly, progress)
	if err == nil {
		_ = s.prune(Upgrade, upgradesKept) // One too many is no reason to stop an upgrade.
	}
	return e, err
}

// adopt makes the directory this version's.
func (s Setup) adopt(dir datadir.Dir) error {
	if err := dir.Stamp(); err != nil {
		return err
	}
	// A full disk must not keep the server down, and the next start tries again.
	if err := s.record(dir); !errors.Is(err, syscall.ENOSPC) {
		return err
	}
	return nil
}
