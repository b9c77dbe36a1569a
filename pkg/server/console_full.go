//go:build !core

package server

import (
	"context"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/nodes"
	"github.com/lite/lite/pkg/server/console"
)

var consoleFeatures = lifecycle.Table[serverEnv]{{Name: "console", Disable: config.FeatureConsole, New: newConsole}}

func newConsole(_ context.Context, env serverEnv) (lifecycle.Service, error) {
	c := console.New(console.Options{
		Client: env.API.ClientConfig, SessionsFile: env.Config.DataDir.ConsoleSessions(), ClientCA: env.Keys.ClientCA.Cert, Log: env.Log,
		Address: func() string {
			address := env.Address()
			if env.Config.BindAddress.IsLoopback() || address.Addr() == nodes.Placeholder4 || address.Addr() == nodes.Placeholder6 {
				return ""
			}
			return address.String()
		},
	})
	env.API.Front = c.Filter
	return lifecycle.Service{Routes: c.Routes}, nil
}
