// Package wagi answers each HTTP request by running a program once, under the
// WAGI convention, which is CGI (RFC 3875) for WebAssembly.
package wagi

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"time"
)

// maxUnsized bounds a body that comes without a length. CGI has to state one, so such a body is held in memory.
const maxUnsized = 4 << 20

// Limits hold for each request.
type Limits struct {
	// Timeout bounds the wait for a turn, and then the run.
	Timeout     time.Duration
	MaxBody     int64
	Concurrency int
}

// Call is one run of the program.
type Call struct {
	// Slot is below Limits.Concurrency, and no two runs at once have the same.
	Slot   int
	Env    []string
	Stdin  io.Reader
	Stdout io.Writer
}

// Handler serves requests with a program.
type Handler struct {
	limits Limits
	env    []string
	run    func(context.Context, Call) error
	log    *log.Logger
	free   chan int
}

// New returns a handler that adds each request's variables to env. The client
// is answered on time even if run does not heed its context.
func New(limits Limits, env []string, run func(context.Context, Call) error, log *log.Logger) *Handler {
	h := &Handler{limits, env, run, log, make(chan int, limits.Concurrency)}
	for slot := range limits.Concurrency {
		h.free <- slot
	}
	return h
}

// refusal is an answer that the program has no part in.
type refusal struct {
	code int
	text string
}

func (r refusal) Error() string { return r.text }

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	began, err := h.serve(w, r)
	if err == nil {
		return
	}
	answer := refusal{http.StatusInternalServerError, "the module has failed: see its log"}
	if errors.Is(err, context.DeadlineExceeded) {
		err = refusal{http.StatusGatewayTimeout, fmt.Sprintf("the request took more than %s", h.limits.Timeout)}
	}
	errors.As(err, &answer)
	if answer.code >= http.StatusInternalServerError && !errors.Is(err, context.Canceled) {
		h.log.Printf("%s %s: %v", r.Method, r.URL.EscapedPath(), err)
	}
	if began {
		panic(http.ErrAbortHandler) // so that half an answer does not pass for a whole one
	}
	w.Header().Set("Connection", "close")
	http.Error(w, answer.text, answer.code)
}

func (h *Handler) serve(w http.ResponseWriter, r *http.Request) (began bool, err error) {
	if r.ContentLength > h.limits.MaxBody {
		return false, tooLarge(h.limits.MaxBody)
	}
	slot, err := h.awaitTurn(r.Context())
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), h.limits.Timeout)
	defer cancel()
	deadline, _ := ctx.Deadline()
	connection := http.NewResponseController(w)
	// These fail only on a connection that has closed. The extra second is for the answer to a timeout.
	_, _, _ = connection.EnableFullDuplex(), connection.SetReadDeadline(deadline.Add(time.Second/2)),
		connection.SetWriteDeadline(deadline.Add(time.Second))

	call, err := h.prepare(r)
	if err != nil {
		h.free <- slot
		return false, err
	}
	output, stdout := io.Pipe()
	defer func() { _ = output.Close() }()
	defer context.AfterFunc(ctx, func() { stdout.CloseWithError(ctx.Err()) })()
	call.Slot, call.Stdout = slot, stdout
	go func() {
		err := h.run(ctx, call)
		if ctx.Err() != nil {
			err = ctx.Err()
		}
		h.free <- slot
		stdout.CloseWithError(err)
	}()

	body := bufio.NewReaderSize(output, 16<<10)
	if err := relayHeader(w, body); err != nil {
		return false, err
	}
	_, err = body.WriteTo(flushing{w, connection})
	return true, err
}

func (h *Handler) awaitTurn(ctx context.Context) (int, error) {
	patience := time.NewTimer(h.limits.Timeout)
	defer patience.Stop()
	select {
	case slot := <-h.free:
		return slot, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	case <-patience.C:
		return 0, refusal{
			http.StatusServiceUnavailable, fmt.Sprintf("busy with %d other requests for %s", h.limits.Concurrency, h.limits.Timeout),
		}
	}
}

func (h *Handler) prepare(r *http.Request) (call Call, err error) {
	length := r.ContentLength
	call.Stdin = r.Body
	if length < 0 {
		limit := min(h.limits.MaxBody, maxUnsized)
		whole, err := io.ReadAll(io.LimitReader(r.Body, limit+1))
		if err != nil {
			return call, refusal{http.StatusBadRequest, "the body broke off"}
		}
		call.Stdin, length = bytes.NewReader(whole), int64(len(whole))
		if length > limit {
			return call, tooLarge(limit)
		}
	}
	call.Env, err = environment(r, length, h.env)
	return call, err
}

func tooLarge(limit int64) error {
	return refusal{http.StatusRequestEntityTooLarge, fmt.Sprintf("such a body may have %d bytes at most", limit)}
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
