package openapi

import (
	"maps"
	"slices"

	"k8s.io/kube-openapi/pkg/handler"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// piece is how many paths or definitions are converted at a time.
const piece = 16

// toProtobuf converts a document in pieces, as upstream's converter takes some
// thirty times the size of its input. Protobuf reads messages that follow each
// other as one, with their lists joined.
func toProtobuf(whole *spec.Swagger) (message []byte, err error) {
	noPaths := &spec.Paths{VendorExtensible: whole.Paths.VendorExtensible}
	head := *whole
	head.Paths, head.Definitions = noPaths, nil
	pieces := []spec.Swagger{head}

	// These are the fields that every document must have.
	least := spec.SwaggerProps{
		Swagger: whole.Swagger, Info: &spec.Info{
			InfoProps: spec.InfoProps{Title: whole.Info.Title, Version: whole.Info.Version},
		}, Paths: &spec.Paths{},
	}
	for _, paths := range split(whole.Paths.Paths) {
		next := least
		next.Paths = &spec.Paths{Paths: paths}
		pieces = append(pieces, spec.Swagger{SwaggerProps: next})
	}
	for _, definitions := range split(whole.Definitions) {
		next := least
		next.Definitions = definitions
		pieces = append(pieces, spec.Swagger{SwaggerProps: next})
	}

	for _, next := range pieces {
		data, err := next.MarshalJSON()
		if err == nil {
			data, err = handler.ToProtoBinary(data)
		}
		if err != nil {
			return nil, err
		}
		message = append(message, data...)
	}
	return message, nil
}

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
