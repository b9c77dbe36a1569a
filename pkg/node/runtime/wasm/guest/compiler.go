//go:build linux

package guest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/node/runtime/wasm/component"
	"github.com/lite/lite/pkg/node/runtime/wasm/monitor"
	"github.com/lite/lite/pkg/oci/wasmformat"
)

const exitRefused = 3

// abilitiesFile, beside the machine code, is only a component's.
const abilitiesFile = "component.json"

// AbilitiesOf returns those of what Compile has put into dir, or nil for a module.
func AbilitiesOf(dir string) (abilities *component.Abilities) {
	text, _ := os.ReadFile(filepath.Join(dir, abilitiesFile))
	_ = json.Unmarshal(text, &abilities) // a damaged one fails as a module, and is compiled again
	return abilities
}

// Refusal says why a module can never run.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Compile puts the machine code of a module into the empty directory dir, where only root can then change it.
// The compiler may take so many bytes of memory, or any amount for 0.
func Compile(ctx context.Context, module, dir string, memory int64) error {
	code, err := os.Open(module)
	if err != nil {
		return err
	}
	defer func() { _ = code.Close() }()
	if err := os.Chown(dir, Nobody, Nobody); err != nil {
		return err
	}
	var said bytes.Buffer
	cmd := monitor.Self(compilerName)
	cmd.Args, cmd.Dir, cmd.Stdin, cmd.Stderr = append(cmd.Args, strconv.FormatInt(memory, 10)), dir, code, &said
	if err := cmd.Start(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()
	switch err := cmd.Wait(); {
	case err == nil:
	// The engine may take that for a fault of the module's, and a refusal is kept for good.
	case strings.Contains(said.String(), "out of memory"), strings.Contains(said.String(), "cannot allocate memory"):
		return fmt.Errorf("needs more memory to be compiled than the %d MiB that the node can spare: stop other pods for its first start, "+
			"or build a smaller one", memory>>20)
	case cmd.ProcessState.ExitCode() == exitRefused:
		return Refusal(said.String())
	case ctx.Err() != nil:
		return fmt.Errorf("compiling it: %w", ctx.Err())
	case cmd.ProcessState.ExitCode() < 0:
		return fmt.Errorf("compiling it: %w: the node may have too little free memory for a module of this size", err)
	default:
		return fmt.Errorf("compiling it: %.500s (%w)", said.String(), err)
	}
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, 0, 0)
	})
}

func runCompiler() int {
	monitor.Rename(compilerName)
	// Better a slow compiler than one for which the kernel must kill; and if it must, let it be this one.
	debug.SetGCPercent(25)
	_ = setOOMScore(1000)
	maps, err := os.Open("/proc/self/maps")
	err = errors.Join(err, limitMemory(os.Args[len(os.Args)-1]), syscall.Chroot("."),
		dropPrivileges(Nobody, Nobody, nil), filterSystemCalls(false))
	if err == nil {
		err = compile(os.Stdin, maps)
	}
	if err == nil {
		return 0
	}
	fmt.Fprint(os.Stderr, err)
	if errors.As(err, new(Refusal)) {
		return exitRefused
	}
	return 1
}

// ampleMemory is where a compiler's speed matters more than its size.
const ampleMemory = 2 << 30

// limitMemory has the collector work harder near the limit, and the kernel refuse more.
func limitMemory(text string) error {
	bytes, err := strconv.ParseInt(text, 10, 64)
	if err != nil || bytes == 0 {
		return err
	}
	debug.SetMemoryLimit(bytes / 4 * 3)
	if bytes > ampleMemory {
		debug.SetGCPercent(100)
	}
	// The kernel also counts what Go has mapped at its start and will never touch.
	var skipped, dataPages int64
	sizes, err := os.ReadFile("/proc/self/statm")
	_, _ = fmt.Sscan(string(sizes), &skipped, &skipped, &skipped, &skipped, &skipped, &dataPages)
	limit := uint64(bytes + dataPages*int64(os.Getpagesize()))
	return errors.Join(err, unix.Setrlimit(unix.RLIMIT_DATA, &unix.Rlimit{Cur: limit, Max: limit}))
}

func compile(module, maps io.Reader) error {
	code, err := io.ReadAll(module)
	if err != nil {
		return err
	}
	if err := wasmformat.Check(code); err != nil {
		return Refusal(err.Error())
	}
	if wasmformat.IsComponent(code) {
		return compileComponent(code)
	}
	p, err := load(code, "/")
	if errors.As(err, new(syscall.Errno)) {
		return err
	} else if err != nil {
		return Refusal("is damaged, or uses a part of WebAssembly that lite lacks: " + err.Error())
	}
	if err := p.check(); err != nil {
		return err
	}
	defer runtime.KeepAlive(p) // or its code would be unmapped
	return os.WriteFile(codeFile, machineCode(maps), 0o600)
}

func compileComponent(code []byte) error {
	p, err := component.Load(code, "/")
	if refusal, ok := errors.AsType[component.Refusal](err); ok {
		if strings.Contains(refusal.Error(), "fermyon:spin") {
			return Refusal(wasmformat.ErrSpin.Error())
		}
		return Refusal(refusal)
	}
	if err == nil {
		err = p.Rehearse()
	}
	if errors.As(err, new(syscall.Errno)) {
		return err
	} else if err != nil {
		return Refusal("is damaged, fails as it is initialized, or uses a part of WebAssembly that lite lacks: " + err.Error())
	}
	abilities, _ := json.Marshal(p.Abilities) // it has only booleans
	return cmp.Or(component.Seal("/"), os.WriteFile(abilitiesFile, abilities, 0o600))
}

// check refuses a module that needs more than WASI preview 1.
func (p program) check() error {
	offered := p.runtime.Module(wasi_snapshot_preview1.ModuleName).ExportedFunctionDefinitions()
	var missing []string
	for _, function := range p.module.ImportedFunctions() {
		if module, name, _ := function.Import(); module != wasi_snapshot_preview1.ModuleName || offered[name] == nil {
			missing = append(missing, module+"."+name)
		}
	}
	for _, memory := range p.module.ImportedMemories() {
		module, name, _ := memory.Import()
		missing = append(missing, module+"."+name)
	}
	exported := p.module.ExportedFunctions()
	switch {
	case exported["handle-http-request"] != nil || slices.ContainsFunc(missing, func(name string) bool {
		return strings.HasPrefix(name, "fermyon:spin") || strings.HasPrefix(name, "spin-")
	}):
		return Refusal(wasmformat.ErrSpin.Error())
	case missing != nil:
		const shown = 12
		if len(missing) > shown {
			missing = append(missing[:shown], fmt.Sprintf("and %d more", len(missing)-shown))
		}
		return Refusal("imports what WASI preview 1 does not have: " + strings.Join(missing, ", ") + ": build it for wasip1, without them")
	case exported["_start"] == nil:
		return Refusal("is a library, as it exports no _start: build it as a program")
	}
	return nil
}
