//go:build !linux || core

package server

import "context"

func (*server) endPodsOfLostState(context.Context) {}
