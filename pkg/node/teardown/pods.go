//go:build linux

package teardown

import (
	"context"

	"github.com/lite/lite/pkg/node/host"
)

// Pods is Run for the pods alone. The caller holds host.Lock, and has not started the runtimes.
func Pods(ctx context.Context) error {
	record, found, err := host.Current()
	if !found {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return removePods(ctx, record)
}
