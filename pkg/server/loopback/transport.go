package loopback

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/lite/lite/pkg/channel"
)

// RoundTrip runs the handler in a goroutine and streams what it writes.
func (l *Loopback) RoundTrip(req *http.Request) (*http.Response, error) {
	body := req.Body
	if body == nil {
		body = http.NoBody
	}
	if err := channel.Await(req.Context(), l.serving); err != nil {
		_ = body.Close()
		return nil, err
	}

	// The caller may itself be serving a request. Its user, namespace and audit
	// record must not leak into this one, so only cancellation is passed on.
	ctx, cancel := context.WithCancel(context.Background())
	inner := req.Clone(ctx)
	inner.URL.Scheme, inner.URL.Host = "", ""
	inner.Host, inner.RequestURI, inner.RemoteAddr = req.URL.Host, req.URL.RequestURI(), "127.0.0.1:0"
	inner.Body = body

	reader, writer := io.Pipe()
	unlink := context.AfterFunc(req.Context(), func() {
		cancel()
		_ = writer.CloseWithError(req.Context().Err())
	})
	w := &responseWriter{ctx: ctx, header: http.Header{}, body: bufio.NewWriterSize(writer, 512), head: make(chan head, 1)}
	go func() {
		defer cancel()
		defer unlink()
		defer func() { _ = body.Close() }()
		_ = writer.CloseWithError(w.serve(l.handler, inner))
	}()

	select {
	case h := <-w.head:
		if h.err != nil {
			return nil, h.err
		}
		return &http.Response{
			Status: fmt.Sprintf("%d %s", h.status, http.StatusText(h.status)), StatusCode: h.status,
			Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
			Header: h.header, ContentLength: -1, Body: responseBody{reader, cancel}, Request: req,
		}, nil
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
}

// head is the start of a response, or why there is none.
type head struct {
	status int
	header http.Header
	err    error
}

type responseWriter struct {
	ctx      context.Context
	header   http.Header
	body     *bufio.Writer
	head     chan head
	sentHead bool
}

// serve turns a panic into a broken response, as net/http does.
func (w *responseWriter) serve(handler http.Handler, req *http.Request) (err error) {
	defer func() {
		if reason := recover(); reason != nil {
			err = fmt.Errorf("the API server aborted the response (%v): %w", reason, io.ErrUnexpectedEOF)
			w.sendHead(head{err: err})
		}
	}()
	handler.ServeHTTP(w, req)
	w.Flush()
	return req.Context().Err()
}

func (w *responseWriter) sendHead(h head) {
	if !w.sentHead {
		w.sentHead = true
		h.header = w.header.Clone()
		w.head <- h
	}
}

func (w *responseWriter) Header() http.Header { return w.header }

func (w *responseWriter) WriteHeader(status int) { w.sendHead(head{status: status}) }

func (w *responseWriter) Write(data []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return w.body.Write(data)
}

func (w *responseWriter) Flush() {
	w.WriteHeader(http.StatusOK)
	_ = w.body.Flush() // the next Write reports it
}

// CloseNotify is deprecated, but upstream's filters hide Flush from a writer that lacks it.
func (w *responseWriter) CloseNotify() <-chan bool {
	closed := make(chan bool, 1)
	context.AfterFunc(w.ctx, func() { closed <- true })
	return closed
}

type responseBody struct {
	*io.PipeReader
	cancel context.CancelFunc
}

func (b responseBody) Read(data []byte) (int, error) {
	n, err := b.PipeReader.Read(data)
	if err == io.ErrClosedPipe {
		// client-go takes this as the quiet end of a watch that it stopped.
		err = io.EOF
	}
	return n, err
}

func (b responseBody) Close() error {
	b.cancel()
	return b.PipeReader.Close()
}
