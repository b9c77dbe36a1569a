// Package wasmformat tells WebAssembly that lite can run from what it cannot.
package wasmformat

import (
	"bytes"
	"errors"
	"path"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Magic starts every module and every component.
const Magic = "\x00asm"

// HeaderSize is as much as Check needs.
const HeaderSize = 8

// ErrSpin continues a sentence about a module or an image, as Check's errors do.
var ErrSpin = errors.New("is a Spin application, and lite has none of Spin's interfaces: build it for wasi:http/proxy alone, " +
	"or run it with containerd's Spin shim")

// Check returns an error unless code starts as a module or a component does.
func Check(code []byte) error {
	if len(code) < HeaderSize || !bytes.HasPrefix(code, []byte(Magic)) {
		return errors.New("is not WebAssembly: build it for wasip1 or wasip2, in the binary format")
	}
	return nil
}

// IsComponent goes by the layer, which is in the upper half of the version.
func IsComponent(code []byte) bool { return Check(code) == nil && code[6] == 1 }

// IsModuleLayer reports whether a layer of this media type is a module itself, and not an archive of files.
func IsModuleLayer(mediaType string) bool { return strings.HasSuffix(mediaType, "wasm") }

// IsSpin reports whether a manifest is that of a Spin application.
func IsSpin(m ocispec.Manifest) bool {
	spin := func(d ocispec.Descriptor) bool { return strings.Contains(d.MediaType, ".spin.") }
	return spin(m.Config) || slices.ContainsFunc(m.Layers, spin)
}

// IsArtifact reports whether a manifest shows by itself that it is for WebAssembly.
func IsArtifact(m ocispec.Manifest) bool {
	return IsSpin(m) || slices.ContainsFunc(m.Layers, func(d ocispec.Descriptor) bool { return IsModuleLayer(d.MediaType) })
}

// IsPlatform reports whether an image for this platform is for WebAssembly.
func IsPlatform(p ocispec.Platform) bool { return strings.HasPrefix(p.Architecture, "wasm") }

// IsImage reports whether an image is for WebAssembly. Many are labelled with the platform that built them.
func IsImage(config ocispec.Image) bool {
	command := slices.Concat(config.Config.Entrypoint, config.Config.Cmd)
	return IsPlatform(config.Platform) || len(command) > 0 && path.Ext(command[0]) == ".wasm"
}
