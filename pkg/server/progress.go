package server

import (
	"log/slog"
	"syscall"
	"time"

	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/logging"
	"github.com/lite/lite/pkg/systemd"
)

const (
	progressEvery = 2 * time.Second
	// slowStart is when a start says what it is waiting for.
	slowStart = 20 * time.Second
	// startExtension is the time that systemd is asked for at each sign of
	// progress. It outlasts a disk that stalls for minutes.
	startExtension = 5 * time.Minute
)

// startProgress follows a start. One that is slow, or knows what it waits for, gets more time; one that is stuck does not.
type startProgress struct {
	parts    *lifecycle.Parts
	notifier systemd.Notifier
	log      *slog.Logger
	upstream *logging.Upstream
	began    time.Time

	// These change while a start gets anywhere. CPU time is not among them, as waiting uses that too.
	part   string
	blocks int64 // read from and written to disks

	warned string // the part that was last called slow
	logged string // the obstacle that was last logged
}

func (p *startProgress) look() {
	part, obstacle := p.parts.Current()
	var usage syscall.Rusage
	// These arguments cannot fail.
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	blocks := int64(usage.Inblock) + int64(usage.Oublock) //nolint:unconvert // they have 32 bits on arm
	if part != p.part || blocks != p.blocks || obstacle != "" {
		p.part, p.blocks = part, blocks
		p.notifier.Extend(startExtension)
	}
	if obstacle != "" && obstacle != p.logged {
		p.logged = obstacle
		p.log.Info("waiting", "because", obstacle)
	}
	if time.Since(p.began) >= slowStart && part != p.warned {
		p.warned = part
		p.upstream.SetQuiet(false)
		p.log.Warn("still starting", "waitingFor", part)
	}
}
