package images

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/datadir"
)

const (
	// settle is how long the directory must be still before a pass, as a copy takes many writes.
	settle = 300 * time.Millisecond
	// lookEvery catches what no event tells of: a replaced directory, or an image removed by hand.
	lookEvery = time.Minute
)

// Importer keeps the runtime supplied with the sandbox image and those of the images directory.
type Importer struct {
	Dir     datadir.Dir
	Runtime runtimeapi.ImageServiceClient
	// Load reads a tar stream into the runtime. base names the images that have only a tag.
	Load func(ctx context.Context, archive io.Reader, base string) error
	Log  *slog.Logger

	mu       sync.Mutex
	archives []Archive
	failure  error
	// retries holds the pauses, in passes, of archives that are sound but that the runtime refused.
	retries map[string]*retry
}

type retry struct{ pause, left int }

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
			m.Pass(ctx)
			next.Reset(lookEvery)
		}
	}
}

// Pass imports whatever the runtime lacks. What fails is in Problems.
func (m *Importer) Pass(ctx context.Context) {
	err := m.pass(ctx)
	if err != nil && ctx.Err() == nil {
		m.Log.Error("cannot import images", "err", err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.failure = err
}

func (m *Importer) pass(ctx context.Context) error {
	if err := m.ensureSandbox(ctx); err != nil {
		return fmt.Errorf("the sandbox image: %w", err)
	}
	if err := atomicfile.MkdirAll(m.Dir.Images(), 0o700); err != nil {
		return err
	}
	archives, err := List(m.Dir)
	if err != nil {
		return err
	}
	for i := range archives {
		a := &archives[i]
		if due, err := m.due(ctx, *a); err != nil {
			return err
		} else if !due {
			continue
		}
		a.State, a.Error = Imported, ""
		if err := m.load(ctx, a); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			a.State, a.Error = Failed, err.Error()
			m.Log.Warn("cannot import an image archive", "file", filepath.Join(m.Dir.Images(), a.File), "err", err)
		} else {
			delete(m.retries, a.File)
			m.Log.Info("imported an image archive", "file", a.File, "images", a.Images)
		}
	}
	m.mu.Lock()
	m.archives = archives
	m.mu.Unlock()
	return save(m.Dir, archives)
}

func (m *Importer) due(ctx context.Context, a Archive) (bool, error) {
	switch a.State {
	case Imported:
		present, err := m.has(ctx, a.Images...)
		return !present, err
	case Failed:
		// The cause may pass, as a full disk does. Each try wears the disk, so they grow rarer.
		if m.retries == nil {
			m.retries = map[string]*retry{}
		}
		if m.retries[a.File] == nil {
			m.retries[a.File] = &retry{left: 2} // not in the pass that the kubelet waits for
		}
		r := m.retries[a.File]
		if r.left--; r.left > 0 {
			return false, nil
		}
		r.pause = 2*r.pause + 1
		r.left = r.pause
	}
	return true, nil
}

func (m *Importer) load(ctx context.Context, a *Archive) error {
	file := filepath.Join(m.Dir.Images(), a.File)
	contents, err := Inspect(file)
	if a.Images = contents.Names; err != nil {
		return err
	}
	if err := read(file, func(stream io.Reader) error { return m.Load(ctx, stream, contents.base) }); err != nil {
		return fmt.Errorf("containerd refuses it: %w: check that it is for this machine's architecture, and that the disk has room", err)
	}
	return m.await(ctx, a.Images...)
}

func (m *Importer) ensureSandbox(ctx context.Context) error {
	if present, err := m.has(ctx, SandboxImage); present || err != nil {
		return err
	}
	image, err := sandbox()
	if err != nil {
		return err
	}
	var archive bytes.Buffer
	if err := Write(&archive, image); err != nil {
		return err
	}
	if err := m.Load(ctx, &archive, ""); err != nil {
		return err
	}
	return m.await(ctx, SandboxImage)
}

func (m *Importer) has(ctx context.Context, names ...string) (bool, error) {
	for _, name := range names {
		status, err := m.Runtime.ImageStatus(ctx, &runtimeapi.ImageStatusRequest{Image: &runtimeapi.ImageSpec{Image: name}})
		if err != nil || status.Image == nil {
			return false, err
		}
	}
	return true, nil
}

// await allows for containerd's CRI side, which learns of an import by an event.
func (m *Importer) await(ctx context.Context, names ...string) error {
	for pause := 5 * time.Millisecond; pause < 10*time.Second; pause *= 2 {
		if present, err := m.has(ctx, names...); present || err != nil {
			return err
		}
		time.Sleep(pause)
	}
	return fmt.Errorf("containerd does not offer %v to pods: check that they are for this machine's architecture, and named with their registry", names)
}

// Pinned reports whether garbage collection must spare the image of this name.
func (m *Importer) Pinned(name string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return name == SandboxImage || slices.ContainsFunc(m.archives, func(a Archive) bool { return slices.Contains(a.Images, name) })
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
