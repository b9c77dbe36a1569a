//go:build linux

// Package wasmguest makes lite one of the processes of a WebAssembly container
// when it is started by such a name. Like cniplugin it runs from init, so
// these processes spend no time or memory on Kubernetes' packages.
package wasmguest

import (
	"os"

	"github.com/lite/lite/pkg/node/wasm/guest"
)

func init() {
	if run := guest.Role(os.Args[0]); run != nil {
		os.Exit(run())
	}
}
