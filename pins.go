//go:build pins

// Package lite keeps `go mod tidy` from dropping the staging modules that lite
// does not import. k8s.io/kubernetes requires them at a version that does not
// exist, so without a pin `go list -m all` fails, and with it gopls and scanners.
package lite

import (
	_ "k8s.io/code-generator/pkg/util"
	_ "k8s.io/cri-streaming/pkg/streaming/portforward"
	_ "k8s.io/sample-cli-plugin/pkg/cmd"
	_ "k8s.io/sample-controller/pkg/signals"
)
