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

func TestUpstreamWithNoWatchCache(t *testing.T) {
	storagesuite.Run(t, func(t *testing.T) storagesuite.Store {
		store := open(t, Options{Sync: SyncOff, progressInterval: time.Second}).Store
		return storagesuite.Direct{Store: store, Server: store.Server}
	})
}
