//go:build !core

package main

// These packages act as they initialise, ahead of Kubernetes' own.
import (
	_ "github.com/lite/lite/cmd/lite/cniplugin"
	_ "github.com/lite/lite/cmd/lite/helminit"
	_ "github.com/lite/lite/cmd/lite/translations"
	_ "github.com/lite/lite/cmd/lite/wasmguest"
	_ "github.com/lite/lite/cmd/lite/wasmmonitor"
)
