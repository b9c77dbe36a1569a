package envtest

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

var (
	// parent is the test. It is read as the process starts, since the test may be killed at any moment.
	parent = os.Getppid()

	errAbandoned = errors.New("the test has gone")
)

// UntilStopped returns a context that ends when envtest stops this process, or when the test ends without doing so.
func UntilStopped(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancelCause(ctx)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	// A log line to a test that has died must not end this process before it has cleaned up.
	signal.Ignore(syscall.SIGPIPE)
	go func() {
		// The kernel's signal for a parent's death would come when the test's thread ends, which in Go may be at any time.
		look := time.NewTicker(100 * time.Millisecond)
		defer look.Stop()
		for os.Getppid() == parent {
			select {
			case <-look.C:
			case s := <-signals:
				// envtest sends only SIGTERM. The others are a terminal's, and end the test too.
				if s != syscall.SIGTERM {
					cancel(errAbandoned)
				}
				cancel(nil)
				return
			}
		}
		cancel(errAbandoned)
	}()
	return ctx
}

// RemoveIfAbandoned removes the directories that envtest would have, had the test lived. One that the test chose stays.
func RemoveIfAbandoned(ctx context.Context, dirs ...string) {
	if !errors.Is(context.Cause(ctx), errAbandoned) && os.Getppid() == parent {
		return
	}
	for _, dir := range dirs {
		if strings.HasPrefix(filepath.Base(dir), "k8s_test_framework_") {
			_ = os.RemoveAll(dir) // nobody is left to tell
		}
	}
}
