//go:build linux

package wasi

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"maps"
	"math"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"
)

// The times that hold unless a request's options give others.
const (
	connectTimeout = 10 * time.Second
	// silenceTimeout is for the answer's first byte, and for each later one.
	silenceTimeout = 10 * time.Minute
)

type outgoingRequest struct {
	method          word
	scheme          *word
	path, authority *string
	headers         *fields
	body            *outgoingBody
	unused          once[outgoingBody]
}

// requestOptions are in nanoseconds.
type requestOptions struct{ connect, firstByte, betweenBytes *uint64 }

type futureResponse struct {
	*future[*incomingResponse]
	cancel func()
	taken  bool
}

type incomingResponse struct {
	response *http.Response
	body     once[incomingBody]
}

func clientInterface() Interface {
	type out = *outgoingRequest
	type in = *incomingResponse
	type o = *requestOptions
	return merge(Interface{
		"[constructor]request-options": func() o { return &requestOptions{} },
		"[constructor]outgoing-request": func(h *Host, headers *fields) out {
			body := newOutgoingBody(h, headers, "HTTP-request-body-size")
			return &outgoingRequest{method: methodOf(http.MethodGet), headers: headers, body: body, unused: once[outgoingBody]{body}}
		},
	}, methods("outgoing-request", merge(Interface{
		"headers": func(r out) *fields { return r.headers.view() },
		"body":    func(r out) (*outgoingBody, Failed) { return r.unused.take() },
	},
		property("method", func(r out) *word { return &r.method }, func(m word) bool { return httpguts.ValidHeaderFieldName(m.text()) }),
		property("scheme", func(r out) **word { return &r.scheme }, nil),
		property("authority", func(r out) **string { return &r.authority }, isAuthority),
		property("path-with-query", func(r out) **string { return &r.path }, isPath),
	)), methods("request-options", merge(
		property("connect-timeout", func(r o) **uint64 { return &r.connect }, nil),
		property("first-byte-timeout", func(r o) **uint64 { return &r.firstByte }, nil),
		property("between-bytes-timeout", func(r o) **uint64 { return &r.betweenBytes }, nil),
	)), methods("future-incoming-response", Interface{
		"subscribe": func(f *futureResponse) *pollable { return &pollable{event: f.event} },
		"get":       func(f *futureResponse) *Result[Result[in, httpError], Failed] { return outcome(f.future, &f.taken) },
	}), methods("incoming-response", Interface{
		"status":  func(r in) uint16 { return uint16(r.response.StatusCode) },
		"headers": func(r in) *fields { return fieldsOf(r.response.Header) },
		"consume": func(r in) (*incomingBody, Failed) { return r.body.take() },
	}))
}

// property is a getter and its setter. isValid may be nil.
func property[Resource, Value any](name string, of func(Resource) *Value, isValid func(Value) bool) Interface {
	return Interface{
		name: func(r Resource) Value { return *of(r) },
		"set-" + name: func(r Resource, value Value) Failed {
			if isValid != nil && !isValid(value) {
				return true
			}
			*of(r) = value
			return false
		},
	}
}

func isAuthority(text *string) bool {
	if text == nil {
		return true
	}
	parsed, err := url.Parse("//" + *text)
	return err == nil && parsed.Host != "" && !strings.ContainsAny(*text, "/?#")
}

func isPath(text *string) bool {
	return text == nil || !strings.ContainsFunc(*text, func(c rune) bool { return c <= ' ' || c == 0x7f })
}

// Drop is part of Dropper.
func (r *outgoingRequest) Drop() { r.body.Drop() }

// Drop is part of Dropper.
func (f *futureResponse) Drop() {
	if !f.taken {
		f.cancel()
	}
}

// Drop is part of Dropper.
func (r *incomingResponse) Drop() {
	if body, wasTaken := r.body.take(); !wasTaken {
		body.Drop()
	}
}

func (r *outgoingRequest) toHTTP(ctx context.Context) (*http.Request, httpError) {
	scheme, path := "https", "/"
	if r.scheme != nil {
		scheme = strings.ToLower(r.scheme.text())
	}
	if r.path != nil {
		path = "/" + strings.TrimPrefix(*r.path, "/")
	}
	if scheme != "http" && scheme != "https" {
		return nil, httpError{Case: "HTTP-protocol-error"}
	}
	if r.authority == nil {
		return nil, httpError{Case: "HTTP-request-URI-invalid"}
	}
	request, err := http.NewRequestWithContext(ctx, r.method.text(), scheme+"://"+*r.authority+path, nil)
	if err != nil {
		return nil, httpError{Case: "HTTP-request-URI-invalid"}
	}
	request.Header = r.headers.header()
	if !finishUnused(&r.unused) && r.body.length != 0 {
		request.Trailer = http.Header{}
		request.Body, request.ContentLength = sentBody{r.body, request.Trailer}, r.body.length
	}
	return request, httpError{}
}

// sentBody hands the trailers to the transport at its end.
type sentBody struct {
	body     *outgoingBody
	trailers http.Header
}

func (b sentBody) Read(p []byte) (int, error) {
	n, err := b.body.pipe.Read(p)
	if err == io.EOF {
		maps.Copy(b.trailers, b.body.trailers)
	}
	return n, err
}

func (b sentBody) Close() error { return b.body.pipe.Close() }

func send(h *Host, r *outgoingRequest, options *requestOptions) (*futureResponse, httpError) {
	options = cmp.Or(options, &requestOptions{})
	limit := func(ns *uint64, otherwise time.Duration) time.Duration {
		if ns == nil {
			return otherwise
		}
		return duration(*ns)
	}
	ctx, cancel := context.WithCancelCause(h.Context)
	connecting := time.AfterFunc(limit(options.connect, connectTimeout), func() { cancel(httpError{Case: "connection-timeout"}) })
	silence := time.AfterFunc(math.MaxInt64, func() { cancel(httpError{Case: "connection-read-timeout"}) })
	release := func() {
		connecting.Stop()
		silence.Stop()
		cancel(nil)
	}
	var answered atomic.Bool
	request, failure := r.toHTTP(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connecting.Stop() },
		WroteRequest: func(httptrace.WroteRequestInfo) {
			if !answered.Load() {
				silence.Reset(limit(options.firstByte, silenceTimeout))
			}
		},
	}))
	if failure.Case != "" {
		release()
		r.Drop()
		return nil, failure
	}
	return &futureResponse{cancel: release, future: begin(func() (*incomingResponse, error) {
		response, err := h.Transport.RoundTrip(request)
		answered.Store(true)
		if silence.Stop(); err != nil {
			defer release()
			return nil, cmp.Or(context.Cause(ctx), err)
		}
		from := timedReader{response.Body, silence, limit(options.betweenBytes, silenceTimeout)}
		return &incomingResponse{response, once[incomingBody]{&incomingBody{
			input: &inputStream{host: h, from: from}, trailers: func() http.Header { return response.Trailer }, release: release,
		}}}, nil
	})}, httpError{}
}

// timedReader runs a timer while it waits.
type timedReader struct {
	from     io.Reader
	timer    *time.Timer
	patience time.Duration
}

func (r timedReader) Read(p []byte) (int, error) {
	r.timer.Reset(r.patience)
	defer r.timer.Stop()
	return r.from.Read(p)
}

// NewTransport returns the one for all instances.
func NewTransport(roots *x509.CertPool) *http.Transport {
	return &http.Transport{
		DialContext: (&net.Dialer{Timeout: time.Minute}).DialContext, TLSClientConfig: &tls.Config{RootCAs: roots},
		TLSHandshakeTimeout: time.Minute, DisableCompression: true, MaxIdleConns: 16, IdleConnTimeout: 20 * time.Second,
	}
}
