//go:build linux

package wasi

import (
	"errors"
	"io"
	"net/http"
	"strconv"

	"github.com/lite/lite/pkg/channel"
)

func bodyInterface() Interface {
	return Interface{
		"[method]incoming-body.stream": (*incomingBody).stream, "[static]incoming-body.finish": (*incomingBody).finish,
		"[method]future-trailers.subscribe": func(t *futureTrailers) *pollable { return &pollable{event: t.event} },
		"[method]future-trailers.get":       (*futureTrailers).get,
		"[method]outgoing-body.write":       (*outgoingBody).stream, "[static]outgoing-body.finish": (*outgoingBody).finish,
		"http-error-code": func(e *ioError) *httpError { return new(httpErrorOf(e.error)) },
	}
}

// once gives its value away a single time.
type once[Value any] struct{ value *Value }

func (o *once[Value]) take() (*Value, Failed) {
	value := o.value
	o.value = nil
	return value, value == nil
}

type incomingBody struct {
	input *inputStream
	taken bool
	// trailers is valid after the body's end.
	trailers func() http.Header
	release  func()
}

func (b *incomingBody) stream() (*inputStream, Failed) {
	failed := Failed(b.taken)
	b.taken = true
	return b.input, failed
}

// Drop is part of Dropper.
func (b *incomingBody) Drop() { b.release() }

type futureTrailers struct {
	*future[*fields]
	release func()
	taken   bool
}

// finish reads what is left, as the trailers come after that.
func (b *incomingBody) finish() *futureTrailers {
	input := *b.input
	b.input.err, b.input.reading, b.input.unread = io.EOF, nil, nil
	return &futureTrailers{release: b.release, future: begin(func() (*fields, error) {
		<-input.reading.event()
		if _, err := io.Copy(io.Discard, input.from); err != nil || len(b.trailers()) == 0 {
			return nil, err
		}
		return fieldsOf(b.trailers()), nil
	})}
}

// Drop is part of Dropper.
func (t *futureTrailers) Drop() { t.release() }

func (t *futureTrailers) get() *Result[Result[*fields, httpError], Failed] {
	return outcome(t.future, &t.taken)
}

// outcome is nil while the work goes on, and fails after its result has been taken.
func outcome[Value any](f *future[Value], taken *bool) *Result[Result[Value, httpError], Failed] {
	if !channel.IsClosed(f.done) {
		return nil
	}
	result := &Result[Result[Value, httpError], Failed]{Result[Value, httpError]{f.value, httpErrorOf(f.err)}, Failed(*taken)}
	*taken = true
	return result
}

var errUnfinished = errors.New("the component has dropped a body without finishing it")

type outgoingBody struct {
	pipe   *pipe
	output *outputStream
	taken  bool
	// length is what the headers promise, or -1.
	length, written int64
	wrongLength     httpError
	// trailers may be read after the pipe's end.
	trailers http.Header
}

func newOutgoingBody(h *Host, headers *fields, wrongLength string) *outgoingBody {
	b := &outgoingBody{pipe: newPipe(h.Context), length: -1, wrongLength: httpError{Case: wrongLength}}
	if values := headers.get("content-length"); values != nil {
		if n, err := strconv.ParseUint(string(values[0]), 10, 63); err == nil {
			b.length = int64(n)
		}
	}
	b.output = &outputStream{host: h, to: b}
	return b
}

func (b *outgoingBody) Write(data []byte) (int, error) {
	b.written += int64(len(data))
	if b.length >= 0 && b.written > b.length {
		return 0, b.wrongLength
	}
	return b.pipe.Write(data)
}

func (b *outgoingBody) stream() (*outputStream, Failed) {
	failed := Failed(b.taken)
	b.taken = true
	return b.output, failed
}

// finish does not wait for a write that is under way, as its reader may be waiting for the instance.
func (b *outgoingBody) finish(trailers *fields) httpError {
	if trailers != nil {
		b.trailers = trailers.header()
	}
	if b.length >= 0 && b.output.accepted != b.length {
		b.pipe.end(b.wrongLength)
		return b.wrongLength
	}
	b.output.afterWriting(func() { b.pipe.end(io.EOF) })
	return httpError{}
}

// Drop is part of Dropper.
func (b *outgoingBody) Drop() { b.pipe.end(errUnfinished) }

// finishUnused makes a message empty whose body the instance has not asked for, and reports whether that is so.
func finishUnused(body *once[outgoingBody]) bool {
	unused, wasTaken := body.take()
	if !wasTaken {
		unused.pipe.end(io.EOF)
	}
	return !bool(wasTaken)
}
