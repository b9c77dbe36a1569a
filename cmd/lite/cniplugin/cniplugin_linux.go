package cniplugin

import (
	"os"
	"path/filepath"

	"github.com/lite/lite/pkg/node/network"
)

func init() {
	if run := network.Plugin(filepath.Base(os.Args[0])); run != nil {
		if !run() {
			os.Exit(1)
		}
		os.Exit(0)
	}
}
