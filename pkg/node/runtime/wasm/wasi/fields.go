//go:build linux

package wasi

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

type field struct {
	Name  string
	Value []byte
}

// fields are headers or trailers, in the order in which they were added.
type fields struct {
	all       []field
	immutable bool
}

type headerError string

func fieldsInterface() Interface {
	type f = *fields
	return merge(Interface{
		"[constructor]fields": func() f { return &fields{} }, "[static]fields.from-list": fieldsFromList,
	}, methods("fields", Interface{
		"get": f.get, "set": f.set, "append": f.add,
		"has":     func(h f, name string) bool { return h.get(name) != nil },
		"delete":  func(h f, name string) headerError { return h.set(name, nil) },
		"entries": func(h f) []field { return h.all },
		"clone":   func(h f) f { return &fields{all: slices.Clone(h.all)} },
	}))
}

// isForbidden finds the fields that belong to the connection, which is the host's.
func isForbidden(name string) bool {
	switch strings.ToLower(name) {
	case "connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade", "host", "http2-settings":
		return true
	}
	return false
}

func fieldsOf(header http.Header) *fields {
	f := &fields{immutable: true}
	for _, name := range slices.Sorted(maps.Keys(header)) {
		for _, value := range header[name] {
			if !isForbidden(name) {
				f.all = append(f.all, field{strings.ToLower(name), []byte(value)})
			}
		}
	}
	return f
}

func (f *fields) header() http.Header {
	header := http.Header{}
	for _, one := range f.all {
		header.Add(one.Name, string(one.Value))
	}
	return header
}

// view is what a message shows of its own.
func (f *fields) view() *fields { return &fields{all: f.all, immutable: true} }

func fieldsFromList(all []field) (*fields, headerError) {
	f := &fields{}
	for _, one := range all {
		if err := f.add(one.Name, one.Value); err != "" {
			return nil, err
		}
	}
	return f, ""
}

func (f *fields) get(name string) (values [][]byte) {
	for _, one := range f.all {
		if strings.EqualFold(one.Name, name) {
			values = append(values, one.Value)
		}
	}
	return values
}

func (f *fields) check(name string, values ...[]byte) headerError {
	switch {
	case f.immutable:
		return "immutable"
	case !httpguts.ValidHeaderFieldName(name),
		slices.ContainsFunc(values, func(value []byte) bool { return !httpguts.ValidHeaderFieldValue(string(value)) }):
		return "invalid-syntax"
	case isForbidden(name):
		return "forbidden"
	}
	return ""
}

func (f *fields) add(name string, value []byte) headerError {
	err := f.check(name, value)
	if err == "" {
		f.all = append(f.all, field{name, value})
	}
	return err
}

func (f *fields) set(name string, values [][]byte) headerError {
	if err := f.check(name, values...); err != "" {
		return err
	}
	f.all = slices.DeleteFunc(f.all, func(one field) bool { return strings.EqualFold(one.Name, name) })
	for _, value := range values {
		f.all = append(f.all, field{name, value})
	}
	return ""
}

// word is a method or a scheme.
type word struct{ Case, Other string }

func methodOf(text string) word {
	switch text {
	case "GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH":
		return word{Case: strings.ToLower(text)}
	}
	return word{"other", text}
}

func (w word) text() string {
	if w.Case == "other" {
		return w.Other
	}
	return strings.ToUpper(w.Case)
}
