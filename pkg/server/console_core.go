//go:build core

package server

import "github.com/lite/lite/pkg/lifecycle"

var consoleFeatures lifecycle.Table[serverEnv]
