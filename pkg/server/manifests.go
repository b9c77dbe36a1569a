package server

import (
	"context"
	"fmt"
	"slices"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/pkg/status"
)

func (s *server) startManifests(ctx context.Context) (err error) {
	// Any other directory may be a mount point that is late, and is not lite's to make.
	if dir := s.cfg.DataDir.Manifests(); slices.Contains(s.cfg.ManifestsDirs, dir) {
		if err := atomicfile.MkdirAll(dir, 0o700); err != nil {
			s.log.Warn(fmt.Sprintf("cannot create the manifests directory: %v", err))
		}
	}
	s.manifests, err = manifests.New(manifests.Options{Dirs: s.cfg.ManifestsDirs, REST: s.adminConfig("manifests"), Log: s.log})
	if err != nil {
		return err
	}
	s.parts.add("manifests", partGrace).run(s.manifests.Run)
	return await(ctx, s.manifests.Ready())
}

func (s *server) reportManifests(r *status.Report) {
	summary := s.manifests.Summary()
	r.Manifests = &summary
	r.Problems = append(r.Problems, summary.Problems()...)
}
