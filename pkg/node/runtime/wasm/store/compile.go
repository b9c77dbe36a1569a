//go:build linux

package store

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/lite/lite/pkg/memory"
	"github.com/lite/lite/pkg/node/runtime/wasm/component"
	"github.com/lite/lite/pkg/node/runtime/wasm/guest"
)

const (
	compilePatience = 30 * time.Minute
	// answerAfter is before the kubelet gives up, so that the pod's event has the reason.
	answerAfter = time.Minute
	refusalFile = "refusal"
)

// Module is one of an image's, ready to run.
type Module struct {
	// Path and Compiled are the host's.
	Path, Compiled string
	// Component is nil for a module of WASI preview 1.
	Component *component.Abilities
}

// Module returns the module at a path in an image, and compiles it if that has
// not been done. A slow compiler goes on after this has failed, for the next try.
func (s *Store) Module(ctx context.Context, image Image, path string) (Module, error) {
	root, err := filepath.EvalSymlinks(s.Root(image))
	if err != nil {
		return Module{}, err
	}
	file, err := filepath.EvalSymlinks(filepath.Join(root, filepath.Join("/", path)))
	if info, missing := os.Stat(file); err != nil || missing != nil || !info.Mode().IsRegular() || !strings.HasPrefix(file, root+"/") {
		return Module{}, errors.New("is not a file in the image: a container's command must start with the module's path there")
	}
	key := guest.EngineKey()
	sum := sha256.Sum256([]byte(strings.TrimPrefix(file, root)))
	m := Module{
		Path:     file,
		Compiled: filepath.Join(s.dirOf(image), fmt.Sprintf("compiled-%s-%.8x", key, sum)),
	}
	select {
	case <-ctx.Done():
		return m, ctx.Err()
	case <-time.After(answerAfter):
		return m, errors.New("is still being compiled: the container starts when that is done")
	case result := <-s.compiles.DoChan(m.Compiled, func() (any, error) { return nil, s.compile(m, key) }):
		if result.Err != nil {
			return m, result.Err
		}
	}
	if reason, err := os.ReadFile(filepath.Join(m.Compiled, refusalFile)); err == nil {
		return m, guest.Refusal(reason)
	}
	m.Component = guest.AbilitiesOf(m.Compiled)
	return m, nil
}

func (s *Store) compile(m Module, key string) error {
	if _, err := os.Stat(m.Compiled); err == nil {
		return nil
	}
	s.compiling.Lock()
	defer s.compiling.Unlock()
	earlier, _ := filepath.Glob(filepath.Join(filepath.Dir(m.Compiled), "compiled-*"))
	for _, dir := range earlier {
		if !strings.Contains(filepath.Base(dir), key) {
			_ = os.RemoveAll(dir) // it goes with the image at the latest
		}
	}
	temp, err := os.MkdirTemp(s.dir, "compile-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(temp) }()
	ctx, cancel := context.WithTimeout(context.Background(), compilePatience)
	defer cancel()
	// The kubelet asks again and again, so a refusal is kept too.
	err = guest.Compile(ctx, m.Path, temp, memory.Spare(os.DirFS("/"))/4*3)
	if refusal, ok := errors.AsType[guest.Refusal](err); ok {
		err = os.WriteFile(filepath.Join(temp, refusalFile), []byte(refusal), 0o600)
	}
	if err == nil {
		_, _, err = settle(temp)
	}
	if err != nil {
		return err
	}
	return os.Rename(temp, m.Compiled)
}
