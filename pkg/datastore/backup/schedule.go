package backup

import (
	"context"
	"fmt"
	"os"
	"time"
)

// upgradesKept is how many backups from before a change of version are kept.
const upgradesKept = 2

// CreateIfDue takes a scheduled backup if the newest backup is interval old and
// more than Leases and Events has changed since. It then keeps the newest keep
// scheduled ones. It returns nil if none was due.
//
// Age is measured by the database's own clock, so neither restarts nor a wrong
// wall clock can put backups off for ever.
func (s Source) CreateIfDue(ctx context.Context, interval time.Duration, keep int) (*Entry, error) {
	list, err := s.own(s.DataDir)
	if err != nil {
		return nil, err
	}
	if len(list) > 0 {
		// A negative age means that an older backup was restored since.
		if age := s.Store.Age().Seconds() - list[0].AgeSeconds; age >= 0 && age < interval.Seconds() {
			return nil, nil
		}
		files, err := s.collect()
		if err != nil {
			return nil, err
		}
		if fingerprint, err := s.fingerprint(ctx, files); err != nil || fingerprint == list[0].Fingerprint {
			return nil, err
		}
	}
	e, err := s.Create(ctx, Scheduled, nil)
	if err != nil {
		return nil, err
	}
	return &e, s.prune(Scheduled, keep)
}

// Begin takes a backup if another version of lite last ran on the data, and
// records this one. It must run before anything writes to the store. It returns
// nil if no backup was needed.
func (s Source) Begin(ctx context.Context) (*Entry, error) {
	// An export that was killed may be the last for a long time.
	_ = os.RemoveAll(s.scratch(string(s.DataDir)))
	last := LastSetup(s.DataDir)
	if last.Version == "" || last.Version == s.Version {
		return nil, s.record()
	}
	before := s
	before.Version = last.Version
	e, err := before.Create(ctx, Upgrade, nil)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	// Once this version has run, a later backup is no longer one from before it.
	if err := s.record(); err != nil {
		return nil, err
	}
	if err != nil {
		return nil, fmt.Errorf("no backup was taken of the data of lite %s: %w", last.Version, err)
	}
	return &e, s.prune(Upgrade, upgradesKept)
}
