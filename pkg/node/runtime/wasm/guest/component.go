//go:build linux

package guest

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/lite/lite/pkg/node/runtime/wasm/component"
	"github.com/lite/lite/pkg/node/runtime/wasm/requests"
	"github.com/lite/lite/pkg/node/runtime/wasm/wasi"
)

// compiledMount is where a component's process has its machine code. The engine loads that as it makes the first instance,
// which runs code of the component's, and so has to wait until the process is confined.
const compiledMount = "/.lite"

type componentProgram struct {
	*component.Program
	// host has the contexts of a command.
	host wasi.Host
}

func prepareComponent(s Spec, code []byte) (runnable, error) {
	roots := x509.NewCertPool()
	if s.Component.Fetches {
		if hosts, err := x509.SystemCertPool(); err == nil {
			roots = hosts
		}
	}
	s.Mounts = append(s.Mounts, Mount{From: s.Compiled, To: compiledMount, ReadOnly: true, executable: true})
	if err := confine(s); err != nil {
		return nil, err
	}
	for _, pair := range slices.Backward(s.Env) {
		if file, isIt := strings.CutPrefix(pair, "SSL_CERT_FILE="); isIt {
			if text, _ := os.ReadFile(file); !roots.AppendCertsFromPEM(text) {
				return nil, fmt.Errorf("SSL_CERT_FILE names %s, which is no file with a certificate in PEM: mount one there", file)
			}
			break
		}
	}
	loaded, err := component.Load(code, compiledMount)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errCompiled, err)
	}
	p := componentProgram{loaded, wasi.Host{
		Context: context.Background(), Life: context.Background(), Args: s.Args, Env: s.Env, Stdout: os.Stdout, Stderr: os.Stderr,
		Root: "/", Transport: wasi.NewTransport(roots),
	}}
	if err := loaded.Rehearse(); err != nil {
		return nil, fmt.Errorf("%w: %w", errCompiled, err)
	}
	return p, nil
}

func (p componentProgram) command(Spec) error {
	instance, err := p.Instantiate(&p.host)
	if err != nil {
		return err
	}
	defer instance.Close()
	debug.FreeOSMemory()
	return instance.Run()
}

// worker is an instance that may answer more requests.
type worker struct {
	*component.Instance
	host *wasi.Host
	left int
	// endLife ends host.Life.
	endLife func()
}

var errNoAnswer = errors.New("the component has returned without an answer")

func (p componentProgram) handler(s Spec, during func(slot int) (end func()), logger *log.Logger) http.Handler {
	// Each belongs to whoever has the turn with that slot.
	workers := make([]worker, s.Limits.Concurrency)
	for i := range workers {
		workers[i].host = new(p.host)
	}
	return requests.NewHandler(s.Limits, func(w http.ResponseWriter, r *http.Request, turn requests.Turn) (bool, error) {
		// An instance may go on after its answer, until its time is up.
		deadline, _ := r.Context().Deadline()
		running, stop := context.WithDeadline(context.WithoutCancel(r.Context()), deadline)
		if r.ContentLength < 0 {
			r.Body = http.MaxBytesReader(nil, r.Body, s.Limits.MaxBody)
		}
		worker := &workers[turn.Slot]
		worker.host.Context = running
		exchange, end := wasi.NewExchange(worker.host, r), during(turn.Slot)
		defer context.AfterFunc(r.Context(), func() {
			if r.Context().Err() == context.Canceled && !exchange.IsWhole() {
				stop()
			}
		})()
		ended, tell := context.WithCancelCause(running)
		relayed := make(chan struct{})
		defer close(relayed)
		go func() {
			// Its last write may still be on the way.
			defer func() {
				<-relayed
				stop()
			}()
			defer turn.End()
			defer end()
			err := worker.handle(p.Program, exchange, s.Limits.Reuse)
			// Relay tells of a failure before the answer.
			if err != nil && exchange.IsAnswered() && running.Err() == nil && !errors.Is(err, wasi.Exit(0)) {
				logger.Printf("%s %s: %v", r.Method, r.URL.EscapedPath(), err)
			}
			tell(cmp.Or(err, errNoAnswer))
		}()
		return exchange.Relay(ended, w)
	}, logger)
}

func (w *worker) handle(p *component.Program, exchange wasi.Exchange, reuse int) (err error) {
	if w.Instance == nil {
		w.host.Life, w.endLife = context.WithCancel(context.Background())
	}
	spare := context.AfterFunc(w.host.Context, w.endLife)
	if w.Instance == nil {
		w.Instance, err = p.Instantiate(w.host)
		if err != nil {
			return err
		}
		w.left = reuse
	}
	w.left--
	err = w.Handle(exchange)
	if err != nil || w.left <= 0 || !spare() {
		w.Close()
		w.Instance = nil
	}
	return err
}
