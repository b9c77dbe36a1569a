// Package images brings archives of images into the runtimes, and keeps them there.
package images

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/bits"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/distribution/reference"
	"github.com/fsnotify/fsnotify"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/oci"
)

const (
	// settle is how long the directory must be still before a pass, as a copy takes many writes.
	settle = 300 * time.Millisecond
	// resyncInterval catches what no event tells of: a replaced directory, or an image removed by hand.
	resyncInterval = time.Minute
)

// Store takes one kind of image.
type Store interface {
	Has(ctx context.Context, names ...string) (bool, error)
	Import(ctx context.Context, file string, contents oci.Contents) error
}

// Importer keeps the runtimes supplied with the sandbox image and those of the images directory.
type Importer struct {
	Dir datadir.Dir
	// Either may be nil.
	Containers *Containerd
	Wasm       Store
	Log        *slog.Logger

	// syncing is held for a pass, and guards failedFor: the number of passes since each archive failed.
	syncing   sync.Mutex
	failedFor map[string]uint

	mu       sync.Mutex
	archives []Archive
	failure  error
}

// Run makes a pass whenever the directory has changed, until ctx ends.
func (m *Importer) Run(ctx context.Context) error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return fmt.Errorf("watching %s: %w: raise fs.inotify.max_user_instances", m.Dir.Images(), err)
	}
	defer func() { _ = watcher.Close() }()
	for next := time.NewTimer(0); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-watcher.Events:
			next.Reset(settle)
		case err := <-watcher.Errors:
			m.Log.Debug("events of the images directory may be lost", "err", err)
			next.Reset(settle)
		case <-next.C:
			_ = watcher.Add(m.Dir.Images()) // the timer makes up for it
			_ = watcher.Add(m.Dir.Sources())
			m.Sync(ctx)
			next.Reset(resyncInterval)
		}
	}
}

// Sync imports whatever the runtime lacks. What fails is in Problems.
func (m *Importer) Sync(ctx context.Context) {
	m.syncing.Lock()
	defer m.syncing.Unlock()
	err := m.pass(ctx)
	if err != nil && ctx.Err() == nil {
		m.Log.Error("cannot import images", "err", err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.failure = err
}

// pass goes on after a failure: WebAssembly does not need containerd, nor one archive another.
func (m *Importer) pass(ctx context.Context) (failure error) {
	if m.Containers != nil {
		if err := m.Containers.ensureSandbox(ctx); err != nil {
			failure = fmt.Errorf("the sandbox image: %w", err)
		}
	}
	if err := atomicfile.MkdirAll(m.Dir.Images(), 0o700); err != nil {
		return err
	}
	archives, err := List(m.Dir)
	if err != nil {
		return err
	}
	order, containerdFails := latestFirst(archives), failure != nil
	for i, a := range order {
		if a.markReplaced(order[:i]) && a.State == Imported {
			a.State = Waiting
		}
		if due, err := m.due(ctx, *a); err != nil || !due {
			failure = cmp.Or(failure, err)
			continue
		}
		a.State, a.Error = Imported, ""
		if err := m.load(ctx, a, order[:i], containerdFails); ctx.Err() != nil {
			return ctx.Err()
		} else if errors.Is(err, errNoContainerd) {
			a.State = Waiting
		} else if errors.As(err, new(waiting)) {
			a.State, a.Error = Waiting, err.Error()
			m.Log.Warn("not importing an image archive", "file", filepath.Join(m.Dir.Images(), a.File), "reason", err)
		} else if err != nil {
			a.State, a.Error = Failed, err.Error()
			m.Log.Warn("cannot import an image archive", "file", filepath.Join(m.Dir.Images(), a.File), "err", err)
		} else {
			delete(m.failedFor, a.File)
			m.Log.Info("imported an image archive", "file", a.File, "images", a.Images)
		}
	}
	m.mu.Lock()
	m.archives = archives
	m.mu.Unlock()
	return cmp.Or(failure, atomicfile.WriteJSON(recordFile(m.Dir), archives))
}

func (m *Importer) due(ctx context.Context, a Archive) (bool, error) {
	switch store, unwanted := m.storeOf(a); {
	case unwanted != nil && a.State != Failed && a.Images != nil:
		return a.State == Imported, nil // once, to say that it waits
	case a.State == Imported && store != nil && a.Refs != nil: // an earlier release recorded none
		present, err := store.Has(ctx, a.inUse()...)
		return !present, err
	case a.State == Failed:
		// The cause may pass, as a full disk does. Each try wears the disk, so they come in the 2nd, 4th, 8th pass and so on.
		// The first pass is the one that the kubelet waits for.
		if m.failedFor == nil {
			m.failedFor = map[string]uint{}
		}
		m.failedFor[a.File]++
		return m.failedFor[a.File] > 1 && bits.OnesCount(m.failedFor[a.File]) == 1, nil
	}
	return true, nil
}

// storeOf returns the store for an archive, or what the archive is waiting for.
func (m *Importer) storeOf(a Archive) (Store, error) {
	switch {
	case a.Wasm && m.Wasm == nil:
		return nil, waiting("is WebAssembly, which --disable=wasm leaves out")
	case a.Wasm:
		return m.Wasm, nil
	case m.Containers == nil:
		return nil, waiting("holds container images, which lite imports only into a containerd of its own")
	}
	return m.Containers, nil
}

type waiting string

func (w waiting) Error() string { return string(w) }

// errNoContainerd is no fault of an archive's.
var errNoContainerd = errors.New("containerd takes no images now")

func (m *Importer) load(ctx context.Context, a *Archive, later []*Archive, containerdFails bool) error {
	file := filepath.Join(m.Dir.Images(), a.File)
	contents, err := oci.Inspect(file)
	a.Images, a.Refs, a.Wasm = contents.Names, contents.Refs, contents.Wasm
	if err != nil {
		return err
	}
	a.markReplaced(later)
	store, err := m.storeOf(*a)
	switch {
	case err != nil || a.inUse() == nil:
		return err
	case containerdFails && !a.Wasm:
		return errNoContainerd
	}
	return store.Import(ctx, file, contents.Only(a.inUse()))
}

// ImportWasm makes a pass, and returns an error unless the directory has given the WebAssembly image of this name.
func (m *Importer) ImportWasm(ctx context.Context, name string) error {
	full, err := reference.ParseDockerRef(name)
	if err != nil {
		return err
	}
	m.Sync(context.WithoutCancel(ctx))
	m.mu.Lock()
	defer m.mu.Unlock()
	err = fmt.Errorf("nothing in %s gives this image: copy NAME.wasm there for localhost/NAME", m.Dir.Images())
	for _, a := range m.archives {
		switch {
		case !a.gives(full.String()):
		case a.State == Failed:
			err = fmt.Errorf("%s: %s", filepath.Join(m.Dir.Images(), a.File), a.Error)
		case !a.Wasm:
			err = fmt.Errorf("%s holds a container image, not WebAssembly: take runtimeClassName out of the pod", a.File)
		default:
			return nil
		}
	}
	return cmp.Or(m.failure, err)
}

// Pinned reports whether garbage collection must spare the image of this name.
func (m *Importer) Pinned(name string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return name == SandboxImage || slices.ContainsFunc(m.archives, func(a Archive) bool { return a.gives(name) })
}

// Warnings lists the Clashes.
func (m *Importer) Warnings() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return Clashes(m.archives)
}

// Problems lists what could not be imported.
func (m *Importer) Problems() (problems []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.failure != nil {
		problems = append(problems, "importing images: "+m.failure.Error())
	}
	for _, a := range m.archives {
		if a.State == Failed {
			problems = append(problems, filepath.Join(m.Dir.Images(), a.File)+": "+a.Error)
		}
	}
	return problems
}
