// Package packaging holds the files that the packages ship, for `lite install` to write the same ones.
package packaging

import _ "embed"

// Binary is where the packages put lite, and so what the units name.
const Binary = "/usr/bin/lite"

var (
	// SystemUnit runs the control plane as an unprivileged user.
	//go:embed systemd/lite.service
	SystemUnit string

	// UserUnit runs it under a user's own service manager.
	//go:embed systemd/user/lite.service
	UserUnit string

	// NodeDropIn turns SystemUnit into one that can run containers.
	//go:embed systemd/node.conf
	NodeDropIn string

	// GuardUnit is a format, for a command, a variable and a target.
	//go:embed systemd/lite-upgrade.service.in
	GuardUnit string

	// Account is the system user, in the format of sysusers.d.
	//go:embed systemd/sysusers.conf
	Account string

	// Config is how a new configuration file starts, less its settings.
	//go:embed config.yaml
	Config string
)
