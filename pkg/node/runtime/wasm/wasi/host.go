//go:build linux

// Package wasi is the host's side of WASI 0.2, in plain Go. It knows no engine: the package component binds it to one.
// It confines nothing either, but that a path stays below its directory. The kernel does that.
package wasi

import (
	"context"
	"io"
	"maps"
	"net/http"
)

// Host is all that one instance can see. It is for that instance's goroutine alone.
type Host struct {
	// Context ends whatever the instance has begun in this call, but for sockets.
	Context context.Context
	// Life ends the sockets, which the instance may keep for its next request. It must end if Context does during a call.
	Life           context.Context
	Args, Env      []string
	Stdout, Stderr io.Writer
	// Root is the directory that the instance gets as /, or empty for none.
	Root string
	// Transport makes its HTTP requests.
	Transport http.RoundTripper
}

// Function is a Go function that stands for an import. Its first parameter may be the *Host, and the rest follow the WIT:
//
//   - A resource is a pointer, and Dropper if it has something to give back.
//   - A record or a tuple is a struct or an array, by position. Flags are a uint32, and an option is a pointer.
//   - An enum is a string with the case's name. So is a variant whose payloads are left empty. Any other variant is a struct with the
//     field Case, and a field named after each case whose payload counts.
//   - A result is two return values, or one if it has no payload, or a Result. The error is the zero value after a success.
//
// A Function ends the instance by a panic with an error.
type Function any

// Interface has functions by their names in the component model.
type Interface map[string]Function

// Dropper is a resource that is told when the instance has done with it.
type Dropper interface{ Drop() }

// Result is a result inside another type.
type Result[Value any, Error comparable] struct {
	Value Value
	Error Error
}

// Failed is the error of a result that does not say why.
type Failed bool

// Unit stands for no payload.
type Unit struct{}

// Interfaces returns all that lite offers, by name. Each is the same in every version 0.2.x, but for added functions.
func Interfaces() map[string]Interface {
	return map[string]Interface{
		"wasi:io/error": {"[method]error.to-debug-string": func(e *ioError) string { return e.Error() }},
		"wasi:io/poll":  pollInterface(), "wasi:io/streams": streamsInterface(),

		"wasi:clocks/monotonic-clock": monotonicInterface(), "wasi:clocks/wall-clock": wallInterface(),
		"wasi:random/random":        {"get-random-bytes": randomBytes, "get-random-u64": randomNumber},
		"wasi:random/insecure":      {"get-insecure-random-bytes": randomBytes, "get-insecure-random-u64": randomNumber},
		"wasi:random/insecure-seed": {"insecure-seed": func() [2]uint64 { return [2]uint64{randomNumber(), randomNumber()} }},

		"wasi:cli/environment": environmentInterface(), "wasi:cli/exit": exitInterface(),
		"wasi:cli/stdin":          {"get-stdin": stdin},
		"wasi:cli/stdout":         {"get-stdout": func(h *Host) *outputStream { return h.directOutput(h.Stdout, nil) }},
		"wasi:cli/stderr":         {"get-stderr": func(h *Host) *outputStream { return h.directOutput(h.Stderr, nil) }},
		"wasi:cli/terminal-input": {}, "wasi:cli/terminal-output": {},
		"wasi:cli/terminal-stdin":  {"get-terminal-stdin": noTerminal},
		"wasi:cli/terminal-stdout": {"get-terminal-stdout": noTerminal},
		"wasi:cli/terminal-stderr": {"get-terminal-stderr": noTerminal},
		"wasi:config/store":        configInterface(), "wasi:config/runtime": configInterface(),

		"wasi:filesystem/types": filesystemInterface(), "wasi:filesystem/preopens": {"get-directories": preopens},

		"wasi:sockets/network":          {},
		"wasi:sockets/instance-network": {"instance-network": func() *network { return &network{} }},
		"wasi:sockets/ip-name-lookup":   lookupInterface(),
		"wasi:sockets/tcp":              tcpInterface(), "wasi:sockets/tcp-create-socket": {"create-tcp-socket": newTCPSocket},
		"wasi:sockets/udp": udpInterface(), "wasi:sockets/udp-create-socket": {"create-udp-socket": newUDPSocket},

		"wasi:http/types":            merge(fieldsInterface(), bodyInterface(), serverInterface(), clientInterface()),
		"wasi:http/outgoing-handler": {"handle": send},
	}
}

func merge(parts ...Interface) Interface {
	whole := Interface{}
	for _, part := range parts {
		maps.Copy(whole, part)
	}
	return whole
}

// methods gives the functions of a resource their full names.
func methods(resource string, functions Interface) Interface {
	named := Interface{}
	for name, function := range functions {
		named["[method]"+resource+"."+name] = function
	}
	return named
}
