package sqlite

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/lite/lite/pkg/status"
)

// Stats never waits for the database.
func (s *Store) Stats() status.Datastore {
	swept := s.history.swept.Load()
	oldest := s.CompactRevision()
	return status.Datastore{
		Sync:            string(s.opts.Sync),
		SizeBytes:       fileSize(s.opts.path()),
		WALBytes:        fileSize(s.opts.path() + "-wal"),
		Revision:        s.Revision(),
		CompactRevision: oldest,
		CompactionLag:   oldest - swept,
		Commits:         s.writer.commits.Load(),
		Problem:         s.health.problem(),
		Recovery:        s.recovery,
		Loss:            s.marker.loss(),
		Rewound:         s.rewound,
	}
}

// StatsAtRest describes a database from its files, without opening it. clean
// says whether the last store on it closed.
func StatsAtRest(o Options) (stats status.Datastore, clean bool) {
	o = o.withDefaults()
	stats = status.Datastore{SizeBytes: fileSize(o.path()), WALBytes: fileSize(o.path() + "-wal")}
	m, _ := readMarker(o.Marker) // Open reports one that cannot be read
	if m == nil {
		return stats, true
	}
	stats.Revision, stats.Loss = m.Revision, m.Loss
	return stats, m.Open == ""
}

// Ping returns once the writer has got through the requests before it. It does not use the disk.
func (s *Store) Ping(ctx context.Context) error {
	return s.writer.between(ctx, func() error { return nil })
}

// health remembers the faults that have not cleared. It logs when one begins
// and when it ends, however many requests meet it in between.
type health struct {
	log     *slog.Logger
	damaged atomic.Bool

	mu                                          sync.Mutex
	damage, room, write, checkpoint, compaction string
}

func (h *health) setSpaceError(err error) { h.note(&h.room, "writes of new data", err) }
func (h *health) wrote(err error)         { h.note(&h.write, "writes", err) }
func (h *health) checkpointed(err error)  { h.note(&h.checkpoint, "checkpoints", err) }
func (h *health) compacted(err error)     { h.note(&h.compaction, "compactions", err) }

// readFailed keeps only damage. Any other error reaches the one who asked.
func (h *health) readFailed(err error) {
	if isCorrupt(err) {
		h.note(&h.damage, "reads", err)
	}
}

func (h *health) note(fault *string, what string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if isCorrupt(err) {
		h.damaged.Store(true)
		fault = &h.damage
	}
	switch {
	case err != nil:
		if *fault == "" {
			h.log.Error("datastore "+what+" are failing", "err", err)
		}
		*fault = err.Error()
	case *fault != "":
		h.log.Info("datastore " + what + " work again")
		*fault = ""
	}
}

func (h *health) problem() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return cmp.Or(h.damage, h.room, h.write, h.checkpoint, h.compaction)
}
