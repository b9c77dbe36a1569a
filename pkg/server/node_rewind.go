//go:build linux && !core

package server

import (
	"context"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/node/teardown"
)

// endPodsOfLostState runs when the database has gone back in time. The kubelet
// would start the pods of that time beside those of now, on the same volumes.
func (s *server) endPodsOfLostState(ctx context.Context) {
	if s.cfg.Node != config.NodeLocal {
		return
	}
	s.log.Info("ending the pods, as the database has gone back in time")
	if err := teardown.Pods(ctx); err != nil {
		s.log.Error("cannot end the pods", "err", err)
	}
}
