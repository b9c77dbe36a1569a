package server

import (
	"context"
	"os"

	"github.com/lite/lite/pkg/ioerr"
	"github.com/lite/lite/pkg/lastrun"
	"github.com/lite/lite/pkg/status"
)

// recordRun needs the data directory's lock.
func (s *server) recordRun() {
	dir := s.cfg.DataDir
	if s.lastEnd = lastrun.OutOfMemory(dir); s.lastEnd != "" {
		s.log.Warn(s.lastEnd)
	}
	if err := lastrun.Begin(dir); err != nil {
		s.log.Debug("cannot record this run", "err", err)
	}
	s.parts.onStop(func() error {
		lastrun.End(dir)
		return nil
	})
}

func (s *server) reportProcess(ctx context.Context, r *status.Report) (problems []string) {
	if s.lastEnd != "" {
		r.Warnings = append(r.Warnings, s.lastEnd)
	}
	if problem := ioerr.DescriptorsProblem(os.Getpid()); problem != "" {
		problems = append(problems, problem)
	}
	return append(problems, s.reportDataDir(ctx, r)...)
}
