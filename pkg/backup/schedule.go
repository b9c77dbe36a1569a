package backup

import (
	"context"
	"slices"
	"time"
)

// CreateIfDue takes a scheduled backup if the newest backup is interval old and
// more than Leases and Events has changed since. It then keeps the newest keep
// scheduled ones. It returns nil if none was due.
//
// Age is measured by the database's own clock, so neither restarts nor a wrong
// wall clock can put backups off for ever.
func (s Source) CreateIfDue(ctx context.Context, interval time.Duration, keep int, content Content) (*Entry, error) {
	list, err := s.Own(s.DataDir)
	if err != nil {
		return nil, err
	}
	// One without the volumes does not stand in for one with them.
	list = slices.DeleteFunc(list, func(e Entry) bool { return content > ClusterOnly && e.Format == plainFormat })
	if len(list) > 0 {
		// A negative age means that an older backup was restored since.
		if age := s.Store.Age().Seconds() - list[0].AgeSeconds; age >= 0 && age < interval.Seconds() {
			return nil, nil
		}
		if same, err := s.unchangedSince(ctx, list[0], content); err != nil || same {
			return nil, err
		}
	}
	e, err := s.Create(ctx, Scheduled, content, nil)
	if err != nil {
		return nil, err
	}
	return &e, s.prune(Scheduled, keep)
}

func (s Source) unchangedSince(ctx context.Context, e Entry, content Content) (bool, error) {
	c, err := s.survey(ctx, e.Kind, content)
	return err == nil && c.Header.Fingerprint == e.Fingerprint, err
}
