package backup

import (
	"context"
	"time"
)

// CreateIfDue takes a scheduled backup if the newest backup is interval old and
// more than Leases and Events has changed since. It then keeps the newest keep
// scheduled ones. It returns nil if none was due.
//
// Age is measured by the database's own clock, so neither restarts nor a wrong
// wall clock can put backups off for ever.
func (s Source) CreateIfDue(ctx context.Context, interval time.Duration, keep int) (*Entry, error) {
	list, err := s.Own(s.DataDir)
	if err != nil {
		return nil, err
	}
	if len(list) > 0 {
		// A negative age means that an older backup was restored since.
		if age := s.Store.Age().Seconds() - list[0].AgeSeconds; age >= 0 && age < interval.Seconds() {
			return nil, nil
		}
		if same, err := s.unchangedSince(ctx, list[0]); err != nil || same {
			return nil, err
		}
	}
	e, err := s.Create(ctx, Scheduled, nil)
	if err != nil {
		return nil, err
	}
	return &e, s.prune(Scheduled, keep)
}

func (s Source) unchangedSince(ctx context.Context, e Entry) (bool, error) {
	files, err := s.collect()
	if err != nil {
		return false, err
	}
	fingerprint, err := s.fingerprint(ctx, files)
	return err == nil && fingerprint == e.Fingerprint, err
}
