package postgres

import (
	"context"
	"errors"

	"github.com/k3s-io/kine/pkg/server"
)

const (
	compactRows = 1000
	changeRows  = 500
)

const compactedSQL = `(SELECT max(prev_revision) FROM kine WHERE name = 'compact_rev_key')`

// CompactRevision is as of the last look.
func (s *Store) CompactRevision() int64 { return s.compacted.Load() }

// Changes implements etcdapi.History.
func (s *Store) Changes(ctx context.Context, start, end string, first, last int64) (events []*server.Event, reached int64, err error) {
	reached = min(last, first+changeRows-1)
	// The bounds need not be text.
	rows, err := s.db.QueryContext(ctx, `
		SELECT id, name, created <> 0, deleted <> 0, coalesce(nullif(create_revision, 0), id), prev_revision, lease, value, old_value
		FROM kine
		WHERE id BETWEEN $1 AND $2 AND name NOT LIKE 'gap-%'
			AND convert_to(name, 'UTF8') >= $3 AND convert_to(name, 'UTF8') < $4 ORDER BY id`,
		first, reached, []byte(start), []byte(end))
	if err != nil {
		return nil, 0, err
	}
	for rows.Next() && err == nil {
		e := &server.Event{KV: &server.KeyValue{}, PrevKV: &server.KeyValue{}}
		err = rows.Scan(&e.KV.ModRevision, &e.KV.Key, &e.Create, &e.Delete, &e.KV.CreateRevision,
			&e.PrevKV.ModRevision, &e.KV.Lease, &e.KV.Value, &e.PrevKV.Value)
		e.PrevKV.Key, e.PrevKV.CreateRevision = e.KV.Key, e.KV.CreateRevision
		if e.Create {
			e.PrevKV = nil
		}
		events = append(events, e)
	}
	if err := errors.Join(err, rows.Err(), rows.Close()); err != nil {
		return nil, 0, err
	}
	// Afterwards, so that a compaction in between is seen.
	var compacted int64
	if err := s.db.QueryRowContext(ctx, `SELECT `+compactedSQL).Scan(&compacted); err != nil {
		return nil, 0, err
	}
	s.compacted.Store(compacted)
	if first <= compacted {
		return nil, 0, server.ErrCompacted
	}
	return events, reached, nil
}

// compact spares the last row, which holds the revision. Servers that compact at once take turns.
// A row also has the value before it, which for a Secret may be in plain text, or under a key that has leaked.
func (s *Store) compact(ctx context.Context, revision int64) error {
	revision = min(revision, s.Revision()-1)
	for {
		var from int64
		if err := s.db.QueryRowContext(ctx, `SELECT `+compactedSQL).Scan(&from); err != nil {
			return err
		}
		s.compacted.Store(from)
		if from >= revision {
			return nil
		}
		if _, err := s.db.ExecContext(ctx, `
			WITH moved AS (UPDATE kine SET prev_revision = $2 WHERE name = 'compact_rev_key' AND prev_revision = $1 RETURNING 1),
			passed AS (SELECT id, deleted, prev_revision FROM kine WHERE id > $1 AND id <= $2
				AND name <> 'compact_rev_key' AND EXISTS (SELECT FROM moved)),
			forgotten AS (UPDATE kine SET old_value = NULL WHERE name LIKE '/registry/secrets/%' AND old_value IS NOT NULL
				AND id IN (SELECT id FROM passed WHERE deleted = 0 EXCEPT SELECT prev_revision FROM passed))
			DELETE FROM kine WHERE id IN (SELECT prev_revision FROM passed UNION SELECT id FROM passed WHERE deleted <> 0)`,
			from, min(revision, from+compactRows)); err != nil {
			return err
		}
	}
}
