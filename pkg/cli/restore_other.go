//go:build !linux || core

package cli

import (
	"context"

	"github.com/lite/lite/pkg/datadir"
)

func hasPods(datadir.Dir) bool { return false }

func stopPods(context.Context) error { return nil }

func missingImages(context.Context, datadir.Dir, []string) []string { return nil }
