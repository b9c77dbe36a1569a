//go:build linux && !core

package server

import (
	"context"

	"github.com/lite/lite/pkg/clients"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/controllers/rollout"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/node/images"
)

// rollsOn is false in place of envtest, whose users expect no controller.
func rollsOn(c config.Config) bool { return !c.Envtest.StandIn }

func newImagePins(_ context.Context, env serverEnv) (lifecycle.Service, error) {
	env.API.Admission = append(env.API.Admission, rollout.Pins{})
	return lifecycle.Service{}, nil
}

func firstRollOn(env leaderEnv) <-chan struct{} {
	return lifecycle.FirstObjectOf(rollout.Informers(env.Informers), rollout.Concerns)
}

func newRollOn(ctx context.Context, env leaderEnv) (lifecycle.Service, error) {
	client, dir := env.Clients.Admin("roll-on"), env.Config.DataDir
	local := func() map[string]rollout.LocalImage {
		all := map[string]rollout.LocalImage{}
		for name, image := range images.Imports(dir) {
			all[name] = rollout.LocalImage(image)
		}
		return all
	}
	controller := rollout.New(rollout.Options{
		Client: client, Caches: env.Informers, Local: local, LocalDir: dir.Node(),
		Registries: registriesOf(env.Config), Interval: env.Config.Fleet.PollInterval,
		Events: clients.Recorder(ctx, client, config.FeatureRollOn), Log: env.Log,
	})
	return lifecycle.Service{Run: controller.Run, Health: controller.Check}, nil
}
