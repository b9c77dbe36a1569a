//go:build linux

package component

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"syscall"

	"github.com/samyfodil/wazy"
	"github.com/samyfodil/wazy/api"

	"github.com/lite/lite/pkg/node/runtime/wasm/wasi"
)

// wazy cannot read back its own cache entry for a module without code, and every component has some of those. It would replace the entry
// at each start, but a pod must not be able to write machine code. So such entries are removed, and their modules compiled each time.

// smallEntry is above the size of one without code.
const smallEntry = 256

// Seal prepares a cache that an instance has filled for being read-only.
func Seal(cache string) error {
	return filepath.WalkDir(cache, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil && info.Size() < smallEntry {
			err = os.Remove(path)
		}
		return err
	})
}

func newRuntime(cache string) (wazy.Runtime, error) {
	compiled, err := wazy.NewCompilationCacheWithDir(cache)
	if err != nil {
		return nil, err
	}
	return wazy.NewRuntimeWithConfig(context.Background(), wazy.NewRuntimeConfig().WithCompilationCache(compiled).
		WithCoreFeatures(api.CoreFeaturesV3).WithDebugInfoEnabled(false)), nil
}

// maxModules is far more than a component has.
const maxModules = 1000

// Rehearse makes an instance that has no arguments, variables, files or HTTP, so that the engine compiles or loads all of the component.
func (p *Program) Rehearse() error {
	ctx := context.Background()
	host := &wasi.Host{Context: ctx, Life: ctx, Stdout: io.Discard, Stderr: io.Discard, Transport: offline{}}
	instance, err := p.Instantiate(host)
	// A module that could not be saved is in memory at the next try.
	for tries := 0; errors.Is(err, syscall.EROFS) && tries < maxModules; tries++ {
		instance, err = p.Instantiate(host)
	}
	if err == nil {
		instance.Close()
	}
	return err
}

type offline struct{}

func (offline) RoundTrip(*http.Request) (*http.Response, error) { return nil, syscall.ENETUNREACH }
