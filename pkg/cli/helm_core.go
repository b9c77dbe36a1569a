//go:build core

package cli

import "github.com/lite/lite/pkg/manifest/chart"

func runHelm() error { return chart.ErrCoreBuild }
