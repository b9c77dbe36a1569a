package backup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore/sqlite"
	"github.com/lite/lite/pkg/shell"
)

// Open opens the database of a data directory whose lock the caller holds. If it
// is damaged or lost, Open restores the newest good backup's if autoRestore is
// set, and otherwise returns an error that says how to.
func (s Setup) Open(ctx context.Context, dir datadir.Dir, o sqlite.Options, autoRestore bool) (*sqlite.Store, error) {
	store, err := sqlite.Open(ctx, o)
	damage, damaged := errors.AsType[*sqlite.DamageError](err)
	if !damaged {
		return store, err
	}
	if !autoRestore {
		return nil, fmt.Errorf("%w\n%s", damage, s.advice(ctx, dir))
	}
	restored, err := s.restoreDatabase(ctx, dir, damage.Reason, func(err error) { o.Log.Warn("passing over a backup", "err", err) })
	if err != nil {
		return nil, fmt.Errorf("%w, and --auto-restore failed: %w\n%s", damage, err, s.advice(ctx, dir))
	}
	store, err = sqlite.Open(ctx, o)
	if err == nil {
		o.Log.Error("RESTORED FROM A BACKUP: "+store.Stats().Recovery, "backup", restored.Archive, "damagedFiles", restored.Replaced)
	}
	return store, err
}

// OpenReadOnly is Open for a backup of a stopped server, which migrates nothing.
func (s Setup) OpenReadOnly(ctx context.Context, dir datadir.Dir) (*sqlite.Store, error) {
	store, err := openLocked(ctx, dir)
	if _, damaged := errors.AsType[*sqlite.DamageError](err); damaged {
		err = fmt.Errorf("%w\n%s", err, s.advice(ctx, dir))
	}
	return store, err
}

// openLocked opens, for reading only, the database of a directory whose lock the caller holds.
func openLocked(ctx context.Context, dir datadir.Dir) (*sqlite.Store, error) {
	o := StoreOptions(dir)
	return sqlite.OpenAnyway(o, func() (*sqlite.Store, error) { return sqlite.OpenReadOnly(ctx, o) })
}

func (s Setup) advice(ctx context.Context, dir datadir.Dir) string {
	restore := "lite restore --data-dir " + shell.Quote(string(dir))
	afresh := fmt.Sprintf("To start an empty cluster instead, move away %s and %s.", dir.DB(), StoreOptions(dir).Marker)
	if e := s.newestGood(ctx, dir); e != nil {
		return fmt.Sprintf("Nothing was changed. To go back to the newest good backup, of %s, "+
			"run\n  %s %s\nor start the server with --auto-restore, which keeps the current manifests.\n%s",
			e.Created.Format(time.RFC3339), restore, shell.Quote(e.Path), afresh)
	}
	return fmt.Sprintf("Nothing was changed. %s holds no good backup of this cluster. If you have one elsewhere, run\n  %s FILE\n%s",
		s.Dir(dir), restore, afresh)
}

// newestGood returns the newest backup of this cluster whose checksums hold, or nil.
func (s Setup) newestGood(ctx context.Context, dir datadir.Dir) *Entry {
	list, _ := s.Own(dir) // A directory that cannot be read has none to offer.
	for _, e := range list {
		if err := verifyOwn(ctx, e.Path, dir); err == nil {
			return &e
		}
	}
	return nil
}
