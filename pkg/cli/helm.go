//go:build !core

package cli

import "github.com/lite/lite/pkg/controllers/helm/worker"

// runHelm is the child process of a chart.
func runHelm() error { return worker.Main() }
