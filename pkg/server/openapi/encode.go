package openapi

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"

	"k8s.io/kube-openapi/pkg/handler"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// encoder writes a document of version 2 in parts: its paths, some at a time, and then all else.
type encoder interface {
	paths(whole *spec.Swagger, some map[string]spec.PathItem) error
	rest(whole *spec.Swagger) error
}

type jsonEncoder struct {
	w     io.Writer
	began bool
}

func (e *jsonEncoder) paths(_ *spec.Swagger, some map[string]spec.PathItem) error {
	if len(some) == 0 {
		return nil
	}
	object, err := (&spec.Paths{Paths: some}).MarshalJSON()
	if err != nil {
		return err
	}
	before := ","
	if !e.began {
		before, e.began = `{"paths":{`, true
	}
	_, err = fmt.Fprintf(e.w, "%s%s", before, object[1:len(object)-1])
	return err
}

func (e *jsonEncoder) rest(whole *spec.Swagger) error {
	head := *whole
	head.Definitions = nil
	var members map[string]json.RawMessage
	text, err := head.MarshalJSON()
	if err == nil {
		err = json.Unmarshal(text, &members)
	}
	if err != nil {
		return err
	}
	delete(members, "paths")
	before := `},"definitions":{`
	for _, some := range split(whole.Definitions) {
		object, err := json.Marshal(some)
		if err == nil {
			_, err = fmt.Fprintf(e.w, "%s%s", before, object[1:len(object)-1])
		}
		if err != nil {
			return err
		}
		before = ","
	}
	text, err = json.Marshal(members)
	if err == nil {
		_, err = fmt.Fprintf(e.w, "},%s", text[1:])
	}
	return err
}

// protobufEncoder converts small documents, as upstream's converter takes some thirty times the size of its input.
// Protobuf reads messages that follow each other as one, with their lists joined.
type protobufEncoder struct{ w io.Writer }

// least has the fields that every document must have.
func least(whole *spec.Swagger) *spec.Swagger {
	info := &spec.Info{InfoProps: spec.InfoProps{Title: whole.Info.Title, Version: whole.Info.Version}}
	return &spec.Swagger{SwaggerProps: spec.SwaggerProps{Swagger: whole.Swagger, Info: info, Paths: &spec.Paths{}}}
}

func (e protobufEncoder) paths(whole *spec.Swagger, some map[string]spec.PathItem) error {
	for _, few := range split(some) {
		next := least(whole)
		next.Paths.Paths = few
		if err := e.write(next); err != nil {
			return err
		}
	}
	return nil
}

func (e protobufEncoder) rest(whole *spec.Swagger) error {
	for _, few := range split(whole.Definitions) {
		next := least(whole)
		next.Definitions = few
		if err := e.write(next); err != nil {
			return err
		}
	}
	head := *whole
	head.Definitions = nil
	return e.write(&head)
}

func (e protobufEncoder) write(document *spec.Swagger) error {
	data, err := document.MarshalJSON()
	if err == nil {
		data, err = handler.ToProtoBinary(data)
	}
	if err == nil {
		_, err = e.w.Write(data)
	}
	return err
}

// piece is how many paths or definitions are converted at a time.
const piece = 16

// split cuts a map into small ones, in the order of the keys.
func split[V any](whole map[string]V) (pieces []map[string]V) {
	for keys := range slices.Chunk(slices.Sorted(maps.Keys(whole)), piece) {
		next := make(map[string]V, len(keys))
		for _, key := range keys {
			next[key] = whole[key]
		}
		pieces = append(pieces, next)
	}
	return pieces
}
