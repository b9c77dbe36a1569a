package server

import (
	"cmp"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/manifest/device"
	"github.com/lite/lite/pkg/node/registration"
)

// deviceOf has the name of the local node, or that which one would get.
func deviceOf(cfg config.Config) *device.Device {
	d := &device.Device{
		Name: registration.Name(cfg.Local.Name, cfg.DataDir.NodeIdentity()), Labels: map[string]string{},
		ValuesFile: cmp.Or(cfg.Fleet.ValuesFile, config.DefaultValues), KeyFile: cfg.AgeKeyFile(),
	}
	for _, label := range cfg.NodeLabels {
		d.Labels[label.Key] = label.Value
	}
	return d
}
