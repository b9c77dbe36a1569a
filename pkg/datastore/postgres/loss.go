package postgres

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"slices"
	"sync"

	"github.com/k3s-io/kine/pkg/server"
)

// lostSQL finds the first of the given rows that is gone, or is another by now, although it has not been compacted.
const lostSQL = `
	SELECT coalesce(min(seen.id), 0) FROM unnest($1::bigint[], $2::text[], $3::bytea[]) seen (id, name, digest)
	WHERE seen.id > coalesce(` + compactedSQL + `, 0) AND NOT EXISTS (
		SELECT FROM kine WHERE id = seen.id AND name = seen.name AND sha256(coalesce(value, '')) = seen.digest)`

// A lossDetector tells whether the database still has the writes that this server has passed on. The highest
// revision does not: a promoted standby's sequence is ahead of its rows, so one new write hides a loss.
//
// It keeps the last row of every poll since it last asked, as the latest may be the new primary's already.
type lossDetector struct {
	mu   sync.Mutex
	rows []seenRow
}

type seenRow struct {
	id     int64
	name   string
	digest [sha256.Size]byte
}

func (w *lossDetector) record(kv *server.KeyValue) {
	row := seenRow{kv.ModRevision, kv.Key, sha256.Sum256(kv.Value)}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.rows = append(w.rows, row)
}

// begin covers what is listed before the first poll.
func (w *lossDetector) begin(ctx context.Context, db *sql.DB, revision int64) error {
	var kv server.KeyValue
	err := db.QueryRowContext(ctx, `SELECT id, name, value FROM kine WHERE id <= $1 ORDER BY id DESC LIMIT 1`, revision).
		Scan(&kv.ModRevision, &kv.Key, &kv.Value)
	if err == nil {
		w.record(&kv)
	}
	return err
}

// lost returns a revision that the database no longer has, or 0. It has one caller, and comes after begin.
func (w *lossDetector) lost(ctx context.Context, db *sql.DB) (revision int64, err error) {
	var ids []int64
	var names []string
	var digests [][]byte
	w.mu.Lock()
	for _, row := range w.rows {
		ids, names, digests = append(ids, row.id), append(names, row.name), append(digests, row.digest[:])
	}
	w.mu.Unlock()
	if err := db.QueryRowContext(ctx, lostSQL, ids, names, digests).Scan(&revision); err != nil || revision != 0 {
		return revision, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.rows = slices.Delete(w.rows, 0, len(ids)-1)
	return 0, nil
}
