package wasmguest

import (
	"os"

	"github.com/lite/lite/pkg/node/runtime/wasm/guest"
)

func init() {
	if run := guest.Role(os.Args[0]); run != nil {
		os.Exit(run())
	}
}
