package wasmmonitor

import (
	"os"

	"github.com/lite/lite/pkg/node/runtime/wasm/monitor"
)

func init() {
	if os.Args[0] == monitor.Name {
		os.Exit(monitor.Run())
	}
}
