package server

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/pkg/status"
)

func (s *server) startManifests(ctx context.Context) error {
	// Any other directory may be a mount point that is late, and is not lite's to make.
	if dir := s.cfg.DataDir.Manifests(); slices.Contains(s.cfg.ManifestsDirs, dir) {
		if err := atomicfile.MkdirAll(dir, 0o700); err != nil {
			s.log.Warn(fmt.Sprintf("cannot create the manifests directory: %v", err))
		}
	}
	own, err := bundled(s.cfg)
	if err != nil {
		return err
	}
	s.manifests, err = manifests.New(manifests.Options{
		Bundled:        own,
		Dirs:           s.cfg.ManifestsDirs,
		REST:           s.adminConfig("manifests"),
		RestoredMarker: s.cfg.DataDir.RestoredMarker(),
		Log:            s.log,
	})
	if err != nil {
		return err
	}
	s.own.HandleFunc("GET "+manifests.ReportPath, func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, s.manifests.Report()) })
	s.own.HandleFunc("GET "+manifests.BundledPath, func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, own) })
	s.own.HandleFunc("POST "+manifests.PrunePath, s.servePrune)
	s.parts.add("manifests", partGrace).run(s.manifests.Run)
	return await(ctx, s.manifests.Ready())
}

func (s *server) servePrune(w http.ResponseWriter, r *http.Request) {
	// An option that this version does not know must not turn into a deletion.
	var options manifests.PruneOptions
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, 4<<10))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&options); err != nil {
		http.Error(w, "reading the options: "+err.Error(), http.StatusBadRequest)
		return
	}
	result, err := s.manifests.Prune(r.Context(), options)
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	writeJSON(w, result)
}

func (s *server) reportManifests(_ context.Context, r *status.Report) []string {
	summary := s.manifests.Summary()
	r.Manifests = &summary
	return summary.Problems()
}
