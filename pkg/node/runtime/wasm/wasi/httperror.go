//go:build linux

package wasi

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"

	"golang.org/x/sys/unix"
)

type httpError struct {
	Case          string
	InternalError *string
}

func (e httpError) Error() string {
	if e.InternalError != nil {
		return e.Case + ": " + *e.InternalError
	}
	return e.Case
}

func is[Kind error](err error) bool {
	_, found := errors.AsType[Kind](err)
	return found
}

// httpErrorOf is the zero value for nil.
func httpErrorOf(err error) httpError {
	if known, ok := errors.AsType[httpError](err); ok || err == nil {
		return known
	}
	lookup, isLookup := errors.AsType[*net.DNSError](err)
	switch {
	case isLookup && lookup.IsTimeout:
		return httpError{Case: "DNS-timeout"}
	case isLookup:
		return httpError{Case: "DNS-error"}
	case errors.Is(err, unix.ECONNREFUSED):
		return httpError{Case: "connection-refused"}
	case errors.Is(err, unix.ETIMEDOUT):
		return httpError{Case: "connection-timeout"}
	case errors.Is(err, unix.EHOSTUNREACH), errors.Is(err, unix.ENETUNREACH):
		return httpError{Case: "destination-IP-unroutable"}
	case errors.Is(err, unix.ECONNRESET), errors.Is(err, unix.EPIPE), errors.Is(err, io.EOF):
		return httpError{Case: "connection-terminated"}
	case errors.Is(err, io.ErrUnexpectedEOF):
		return httpError{Case: "HTTP-response-incomplete"}
	case is[*tls.CertificateVerificationError](err):
		return httpError{Case: "TLS-certificate-error"}
	case is[tls.RecordHeaderError](err):
		return httpError{Case: "TLS-protocol-error"}
	case is[*http.MaxBytesError](err):
		return httpError{Case: "HTTP-request-body-size"}
	}
	return httpError{"internal-error", new(strings.ToValidUTF8(err.Error(), "?"))}
}
