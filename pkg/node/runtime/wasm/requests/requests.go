// Package requests holds each HTTP request to a WebAssembly container to its limits.
package requests

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"time"
)

// Limits hold for each request.
type Limits struct {
	// Timeout bounds the wait for a turn, and then the run.
	Timeout     time.Duration
	MaxBody     int64
	Concurrency int
	// Reuse is how many requests one instance of a component answers, one after the other.
	Reuse int
}

// Turn is the right to run the program. End must be called once that has ended, which may be after the answer.
type Turn struct {
	// Slot is below Limits.Concurrency, and no two turns at once have the same.
	Slot int
	End  func()
}

// Responder answers within the deadline of the request's context. After an error, began says whether the client has had a part of that.
type Responder func(w http.ResponseWriter, r *http.Request, turn Turn) (began bool, err error)

type handler struct {
	limits  Limits
	respond Responder
	log     *log.Logger
	free    chan int
}

// NewHandler logs the requests that fail.
func NewHandler(limits Limits, respond Responder, log *log.Logger) http.Handler {
	h := &handler{limits, respond, log, make(chan int, limits.Concurrency)}
	for slot := range limits.Concurrency {
		h.free <- slot
	}
	return h
}

// Refusal is an answer that the program has no part in.
type Refusal struct {
	Code int
	Text string
}

func (r Refusal) Error() string { return r.Text }

// TooLarge refuses a body.
func TooLarge(limit int64) error {
	return Refusal{http.StatusRequestEntityTooLarge, fmt.Sprintf("such a body may have %d bytes at most", limit)}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	began, err := h.serve(w, r)
	if err == nil {
		return
	}
	answer := Refusal{http.StatusInternalServerError, "the module has failed: see its log"}
	if errors.Is(err, context.DeadlineExceeded) {
		err = Refusal{http.StatusGatewayTimeout, fmt.Sprintf("the request took more than %s", h.limits.Timeout)}
	}
	errors.As(err, &answer)
	if answer.Code >= http.StatusInternalServerError && !errors.Is(err, context.Canceled) {
		h.log.Printf("%s %s: %v", r.Method, r.URL.EscapedPath(), err)
	}
	if began {
		panic(http.ErrAbortHandler) // so that half an answer does not pass for a whole one
	}
	w.Header().Set("Connection", "close")
	http.Error(w, answer.Text, answer.Code)
}

func (h *handler) serve(w http.ResponseWriter, r *http.Request) (began bool, err error) {
	if r.ContentLength > h.limits.MaxBody {
		return false, TooLarge(h.limits.MaxBody)
	}
	slot, err := h.awaitTurn(r.Context())
	if err != nil {
		return false, err
	}
	deadline, connection := time.Now().Add(h.limits.Timeout), http.NewResponseController(w)
	ctx, cancel := context.WithDeadline(r.Context(), deadline)
	defer cancel()
	// These fail only on a connection that has closed. The extra second is for the answer to a timeout.
	_, _, _ = connection.EnableFullDuplex(), connection.SetReadDeadline(deadline.Add(time.Second/2)),
		connection.SetWriteDeadline(deadline.Add(time.Second))
	if r.ContentLength < 0 && r.Trailer == nil {
		r.Trailer = http.Header{} // so that the copy gets those that the client has not announced
	}
	r = r.WithContext(ctx)
	if r.Body != http.NoBody {
		lasting := &body{from: r.Body}
		r.Body = lasting
		defer func() {
			if err == nil {
				lasting.detach(w)
			}
		}()
	}
	return h.respond(w, r, Turn{slot, func() { h.free <- slot }})
}

func (h *handler) awaitTurn(ctx context.Context) (int, error) {
	patience := time.NewTimer(h.limits.Timeout)
	defer patience.Stop()
	select {
	case slot := <-h.free:
		return slot, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	case <-patience.C:
		return 0, Refusal{
			http.StatusServiceUnavailable, fmt.Sprintf("busy with %d other requests for %s", h.limits.Concurrency, h.limits.Timeout),
		}
	}
}
