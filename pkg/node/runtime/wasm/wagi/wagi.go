// Package wagi answers each HTTP request by running a program once, under the
// WAGI convention, which is CGI (RFC 3875) for WebAssembly.
package wagi

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"net/http"

	"github.com/lite/lite/pkg/node/runtime/wasm/requests"
)

// maxUnsized bounds a body that comes without a length. CGI has to state one, so such a body is held in memory.
const maxUnsized = 4 << 20

// Call is one run of the program.
type Call struct {
	// Slot is below Limits.Concurrency, and no two runs at once have the same.
	Slot   int
	Env    []string
	Stdin  io.Reader
	Stdout io.Writer
}

// program is one that speaks WAGI.
type program struct {
	maxBody int64
	env     []string
	run     func(context.Context, Call) error
}

// New returns a handler that adds each request's variables to env. The client is answered on time even if run does not heed its context.
func New(limits requests.Limits, env []string, run func(context.Context, Call) error, log *log.Logger) http.Handler {
	return requests.NewHandler(limits, program{limits.MaxBody, env, run}.respond, log)
}

func (p program) respond(w http.ResponseWriter, r *http.Request, turn requests.Turn) (began bool, err error) {
	ctx := r.Context()
	call, err := p.prepare(r)
	if err != nil {
		turn.End()
		return false, err
	}
	output, stdout := io.Pipe()
	defer func() { _ = output.Close() }()
	defer context.AfterFunc(ctx, func() { stdout.CloseWithError(ctx.Err()) })()
	call.Slot, call.Stdout = turn.Slot, stdout
	go func() {
		err := p.run(ctx, call)
		if ctx.Err() != nil {
			err = ctx.Err()
		}
		turn.End()
		stdout.CloseWithError(err)
	}()

	body := bufio.NewReaderSize(output, 16<<10)
	if err := relayHeader(w, body); err != nil {
		return false, err
	}
	_, err = body.WriteTo(flushing{w, http.NewResponseController(w)})
	return true, err
}

func (p program) prepare(r *http.Request) (call Call, err error) {
	length := r.ContentLength
	call.Stdin = r.Body
	if length < 0 {
		limit := min(p.maxBody, maxUnsized)
		whole, err := io.ReadAll(io.LimitReader(r.Body, limit+1))
		if err != nil {
			return call, requests.Refusal{Code: http.StatusBadRequest, Text: "the body broke off"}
		}
		call.Stdin, length = bytes.NewReader(whole), int64(len(whole))
		if length > limit {
			return call, requests.TooLarge(limit)
		}
	}
	call.Env, err = environment(r, length, p.env)
	return call, err
}

// flushing sends what the program writes at once.
type flushing struct {
	w          io.Writer
	connection *http.ResponseController
}

func (f flushing) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if _, err := f.w.Write(p); err != nil && !errors.Is(err, http.ErrBodyNotAllowed) {
		return 0, err
	}
	return len(p), f.connection.Flush()
}
