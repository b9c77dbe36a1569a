package server

import (
	"context"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/status"
)

const (
	lookEvery = 2 * time.Second
	// slowStart is when a start says what it is waiting for.
	slowStart = 20 * time.Second
	// startExtension is the time that systemd is asked for at each sign of
	// progress. It outlasts a disk that stalls for minutes.
	startExtension = 5 * time.Minute
	// statusEvery is how often `systemctl status` is brought up to date.
	statusEvery = time.Minute
)

// startWatch follows a start. One that is slow, or knows what it waits for, gets more time; one that is stuck does not.
type startWatch struct {
	*server
	ticker *time.Ticker
	last   progress
	warned string // the step that was last called slow
	told   string // the obstacle that was last logged
}

// progress changes while a start gets anywhere. CPU time is not in it, as waiting uses that too.
type progress struct {
	steps  int32
	blocks int64 // read from and written to disks
}

func (s *server) watchStart() *startWatch {
	return &startWatch{server: s, ticker: time.NewTicker(lookEvery), last: progress{steps: -1}}
}

func (w *startWatch) look() {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)                                                                            // these arguments cannot fail
	if now := (progress{w.done.Load(), int64(usage.Inblock) + int64(usage.Oublock)}); now != w.last || w.obstacle.Load() != nil { //nolint:unconvert // they have 32 bits on arm
		w.last = now
		w.systemd.extendStart(startExtension)
	}
	if obstacle := w.obstacle.Load(); obstacle != nil && *obstacle != w.told {
		w.told = *obstacle
		w.log.Info("waiting", "because", *obstacle)
	}
	if step := w.waitingFor(); time.Since(w.process.Started) >= slowStart && step != w.warned {
		w.warned = step
		w.process.Upstream.SetQuiet(false)
		w.log.Warn("still starting", "waitingFor", step)
	}
}

// announce says that lite is ready, and starts what only a ready server needs.
func (s *server) announce(ctx context.Context) {
	_ = os.Remove(s.cfg.DataDir.LastError()) // usually there is none
	s.process.Upstream.SetQuiet(false)
	s.ready.Store(true)
	report := s.report(ctx)
	s.systemd.ready(headline(report))
	s.process.OnReady(report)

	s.parts.add("memory", partGrace).run(s.memory.Run)
	if s.systemd.socket != "" {
		s.parts.add("systemd's status", partGrace).run(s.updateSystemd)
	}
	if s.systemd.watchdog > 0 {
		dog := &watchdog{log: s.log, period: s.systemd.watchdog, feed: s.systemd.feedWatchdog, api: s.answersItself}
		if s.cfg.Role.ServesAPI() {
			dog.api = s.api.Alive
		}
		// No restart mends a store on the network.
		if s.sqlite != nil {
			dog.datastore, dog.disk = s.sqlite.Ping, func() error { return probeDisk(s.cfg.DataDir.DB()) }
		}
		s.parts.add("watchdog", partGrace).run(dog.run)
	}
}

// answersItself fails if a part holds on to a lock. Servers that are out of reach are no reason for a restart.
func (s *server) answersItself(ctx context.Context) error {
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		s.report(ctx)
	}()
	return await(ctx, answered)
}

func (s *server) updateSystemd(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(statusEvery):
			s.systemd.setStatus(headline(s.report(ctx)))
		}
	}
}

func headline(r status.Report) string {
	if len(r.Problems) == 0 {
		return string(r.State) + ": " + r.URL
	}
	return string(r.State) + ": " + r.Problems[0]
}

// announceStop leaves the cause of a failure where `lite status` and `systemctl status` find it.
func (s *server) announceStop(cause error) {
	if cause == nil {
		s.systemd.stopping("stopped")
		return
	}
	s.systemd.stopping("failed: " + cause.Error())
	// Only the holder of the lock may write, and the cause may be that nobody can.
	if s.locked.Load() {
		_ = atomicfile.Write(s.cfg.DataDir.LastError(), []byte(strings.TrimSpace(cause.Error())+"\n"), 0o600)
	}
}
