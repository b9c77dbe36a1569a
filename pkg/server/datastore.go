package server

import (
	"context"

	"k8s.io/apiserver/pkg/storage/value"

	"github.com/lite/lite/pkg/datastore"
	"github.com/lite/lite/pkg/status"
)

func (s *server) startDatastore(ctx context.Context) (err error) {
	if s.store, err = datastore.Open(ctx, datastore.Options{Dir: s.cfg.DataDir.DB(), Log: s.log}); err != nil {
		return err
	}
	s.parts.onStop(s.store.Close)
	s.parts.add("datastore", partGrace).run(s.store.Run)
	return nil
}

// secretTransformers returns what encrypts resources at rest, or nil. It is
// called after startDatastore.
func (s *server) secretTransformers() (value.ResourceTransformers, error) { return nil, nil }

func (s *server) reportDatastore(r *status.Report) {
	stats := s.store.Stats()
	r.Datastore = &stats
}
