package sqlite

import (
	"testing"
	"time"

	"github.com/lite/lite/test/harness/storagesuite"
)

func TestUpstream(t *testing.T) {
	storagesuite.Run(t, func(t *testing.T) storagesuite.Store {
		return open(t, Options{Sync: SyncOff, progressInterval: time.Second}).Store
	})
}
