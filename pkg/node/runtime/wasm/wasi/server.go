//go:build linux

package wasi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
)

// IncomingRequest is the first argument of a component's handler.
type IncomingRequest struct {
	request *http.Request
	body    once[incomingBody]
}

// ResponseOutparam is the second.
type ResponseOutparam struct {
	answer chan<- answer
	isSet  bool
}

type answer = Result[*outgoingResponse, httpError]

type outgoingResponse struct {
	status  uint16
	headers *fields
	body    *outgoingBody
	unused  once[outgoingBody]
}

func serverInterface() Interface {
	type in = *IncomingRequest
	type out = *outgoingResponse
	return merge(Interface{
		"[static]response-outparam.set": func(p *ResponseOutparam, a answer) {
			if a.Value != nil {
				finishUnused(&a.Value.unused)
			}
			p.isSet = true
			p.answer <- a
		},
		"[constructor]outgoing-response": func(h *Host, headers *fields) out {
			body := newOutgoingBody(h, headers, "HTTP-response-body-size")
			return &outgoingResponse{http.StatusOK, headers, body, once[outgoingBody]{body}}
		},
	}, methods("incoming-request", Interface{
		"method":          func(r in) word { return methodOf(r.request.Method) },
		"path-with-query": func(r in) *string { return new(r.request.URL.RequestURI()) },
		"scheme":          func(in) *word { return &word{Case: "HTTP"} },
		"authority":       func(r in) *string { return &r.request.Host },
		"headers":         func(r in) *fields { return fieldsOf(r.request.Header) },
		"consume":         func(r in) (*incomingBody, Failed) { return r.body.take() },
	}), methods("outgoing-response", Interface{
		"status-code": func(r out) uint16 { return r.status },
		"set-status-code": func(r out, status uint16) Failed {
			if status < 100 || status > 999 {
				return true
			}
			r.status = status
			return false
		},
		"headers": func(r out) *fields { return r.headers.view() },
		"body":    func(r out) (*outgoingBody, Failed) { return r.unused.take() },
	}))
}

// Exchange is one request and its answer.
type Exchange struct {
	Request  *IncomingRequest
	Outparam *ResponseOutparam
	answers  chan answer
	whole    *atomic.Bool
}

// NewExchange returns the arguments for the handler of an instance.
func NewExchange(h *Host, r *http.Request) Exchange {
	input := &inputStream{host: h, from: r.Body, direct: r.Body == http.NoBody}
	body := &incomingBody{input: input, trailers: func() http.Header { return r.Trailer }, release: func() {}}
	answers := make(chan answer, 1)
	return Exchange{&IncomingRequest{r, once[incomingBody]{body}}, &ResponseOutparam{answer: answers}, answers, &atomic.Bool{}}
}

// IsAnswered is for the instance's goroutine.
func (e Exchange) IsAnswered() bool { return e.Outparam.isSet }

// IsWhole reports whether the client may have all of the answer, and so leave, even if the instance has not finished the body.
func (e Exchange) IsWhole() bool { return e.whole.Load() }

var relayBuffers = sync.Pool{New: func() any { return new([chunk / 2]byte) }}

// Relay sends the answer as the instance makes it. instance ends when that has, with the cause.
func (e Exchange) Relay(instance context.Context, w http.ResponseWriter) (began bool, err error) {
	var a answer
	select {
	case a = <-e.answers:
	case <-instance.Done():
		if len(e.answers) == 0 {
			return false, context.Cause(instance)
		}
		a = <-e.answers
	}
	if a.Value == nil {
		return false, fmt.Errorf("the component has answered with the error %w", a.Error)
	}
	body := a.Value.body
	defer func() { _ = body.pipe.Close() }()
	if a.Value.status < http.StatusOK {
		return false, fmt.Errorf("the component has answered with the status %d, which is not a final one", a.Value.status)
	}
	w.Header()["Content-Type"] = nil // or net/http guesses one
	maps.Copy(w.Header(), a.Value.headers.header())
	w.WriteHeader(int(a.Value.status))
	buffer := relayBuffers.Get().(*[chunk / 2]byte)
	defer relayBuffers.Put(buffer)
	left := body.length
	isBodiless := e.Request.request.Method == http.MethodHead || a.Value.status == http.StatusNoContent ||
		a.Value.status == http.StatusNotModified
	e.whole.Store(isBodiless || left == 0)
	for {
		// An instance that is quick gets its answer into one packet.
		if runtime.Gosched(); body.pipe.isEmpty() {
			_ = http.NewResponseController(w).Flush() // the next write fails too
		}
		n, err := body.pipe.Read(buffer[:])
		switch {
		case err == io.EOF:
			if len(body.trailers) > 0 {
				_ = http.NewResponseController(w).Flush() // only a chunked body has trailers
			}
			for name, values := range body.trailers {
				w.Header()[http.TrailerPrefix+name] = values
			}
			return true, nil
		case isBodiless && (err == body.wrongLength || err == errUnfinished):
			return true, nil // its length is that of the body which a GET would have
		case err != nil:
			return true, err
		}
		if left -= int64(n); left == 0 {
			e.whole.Store(true)
		}
		if _, err := w.Write(buffer[:n]); err != nil && !errors.Is(err, http.ErrBodyNotAllowed) {
			return true, err
		}
	}
}
