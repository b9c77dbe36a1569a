//go:build linux

package guest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
	"github.com/tetratelabs/wazero/sys"
	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/node/runtime/wasm/wagi"
	"github.com/lite/lite/pkg/node/runtime/wasm/wasi"
)

// native reports whether wazero makes machine code here. Elsewhere it interprets.
const native = runtime.GOARCH == "amd64" || runtime.GOARCH == "arm64"

const features = api.CoreFeaturesV2 | experimental.CoreFeaturesThreads | experimental.CoreFeaturesTailCall |
	experimental.CoreFeaturesExtendedConst | experimental.CoreFeaturesExceptionHandling

// program is a module that is ready to run.
type program struct {
	runtime wazero.Runtime
	module  wazero.CompiledModule
}

// load takes the machine code from the directory cache, or puts it there.
func load(code []byte, cache string) (p program, err error) {
	ctx := context.Background()
	compiled, err := wazero.NewCompilationCacheWithDir(cache)
	if err != nil {
		return p, err
	}
	p.runtime = wazero.NewRuntimeWithConfig(ctx,
		wazero.NewRuntimeConfig().WithCompilationCache(compiled).WithCoreFeatures(features).WithDebugInfoEnabled(false))
	if _, err := wasi_snapshot_preview1.Instantiate(ctx, p.runtime); err != nil {
		return p, err
	}
	p.module, err = p.runtime.CompileModule(ctx, code)
	return p, err
}

func (p program) command(s Spec) error {
	debug.FreeOSMemory()
	err := p.run(context.Background(), s.Args, s.Env, strings.NewReader(""), os.Stdout, os.Stderr)
	if exit, ok := errors.AsType[*sys.ExitError](err); ok {
		return wasi.Exit(max(uint8(exit.ExitCode()), 1)) // a multiple of 256 is no success
	}
	return err
}

func (p program) handler(s Spec, during func(slot int) (end func()), logger *log.Logger) http.Handler {
	// Go cannot preempt a module's machine code, so each instance may keep a processor for good.
	runtime.GOMAXPROCS(s.Limits.Concurrency + 2)
	garbage := collect()
	return wagi.New(s.Limits, s.Env, func(ctx context.Context, c wagi.Call) error {
		defer garbage.during()()
		defer during(c.Slot)()
		return p.run(ctx, s.Args, c.Env, c.Stdin, c.Stdout, os.Stderr)
	}, logger)
}

// run makes a fresh instance and runs it to its end. After ctx has ended, the
// instance's next use of a clock or a stream ends it. wazero's own way to do
// that would make every loop of every module several times slower.
func (p program) run(ctx context.Context, args, env []string, stdin io.Reader, stdout, stderr io.Writer) error {
	began := time.Now()
	config := wazero.NewModuleConfig().WithName("").WithArgs(args...).WithRandSource(rand.Reader).
		// The kernel does the confining: all that this process can see is the module's.
		WithFSConfig(wazero.NewFSConfig().WithDirMount("/", "/")).
		WithStdin(reader{ctx, stdin}).WithStdout(writer{ctx, stdout}).WithStderr(writer{ctx, stderr}).
		WithSysWalltime().WithOsyield(runtime.Gosched).
		WithNanotime(func() int64 {
			unwindAfter(ctx)
			return int64(time.Since(began)) + 1 // Go takes zero for a broken clock
		}, 1).
		WithNanosleep(func(ns int64) {
			select {
			case <-ctx.Done():
				unwindAfter(ctx)
			case <-time.After(time.Duration(ns)):
			}
		})
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		config = config.WithEnv(name, value)
	}
	var memory mapped
	defer memory.release()
	instance, err := p.runtime.InstantiateModule(memory.use(ctx), p.module, config)
	if instance != nil {
		_ = instance.Close(ctx) // it has only its own files to close
	}
	return err
}

// unwindAfter ends the calling instance if ctx has ended. wazero turns the panic into an error.
func unwindAfter(ctx context.Context) {
	if ctx.Err() != nil {
		panic(sys.NewExitError(sys.ExitCodeContextCanceled))
	}
}

type reader struct {
	ctx context.Context
	io.Reader
}

func (r reader) Read(p []byte) (int, error) {
	unwindAfter(r.ctx)
	return r.Reader.Read(p)
}

type writer struct {
	ctx context.Context
	io.Writer
}

func (w writer) Write(p []byte) (int, error) {
	unwindAfter(w.ctx)
	return w.Writer.Write(p)
}

// mapped is an instance's memory outside Go's heap. It grows without being
// copied, costs only the pages that are touched, and goes back to the kernel at once.
type mapped struct{ all []byte }

func (m *mapped) use(ctx context.Context) context.Context {
	if !native {
		return ctx // there may be too few addresses
	}
	return experimental.WithMemoryAllocator(ctx, experimental.MemoryAllocatorFunc(func(_, limit uint64) experimental.LinearMemory {
		var err error
		m.all, err = unix.Mmap(-1, 0, int(max(limit, 1)), unix.PROT_READ|unix.PROT_WRITE,
			unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
		if err != nil {
			panic(fmt.Errorf("reserving addresses for the module's memory: %w", err))
		}
		return m
	}))
}

func (m *mapped) Reallocate(size uint64) []byte { return m.all[:size:size] }

// Free is called while the instance is still on the stack, and not at all after some failures.
func (m *mapped) Free() {}

func (m *mapped) release() {
	if m.all != nil {
		_ = unix.Munmap(m.all)
	}
}
