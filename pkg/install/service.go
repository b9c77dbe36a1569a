package install

import (
	"fmt"
	"path/filepath"

	"github.com/lite/lite/packaging"
	"github.com/lite/lite/pkg/config"
)

// GuardUnit is the service that sees an upgrade through. It exists only meanwhile.
const GuardUnit = "lite-upgrade.service"

// Unit is the name of lite's own.
const Unit = unitName

// Installed returns the service's settings, or says that there is no service.
func (l Layout) Installed() (config.Config, error) {
	if hasUnit, err := l.hasUnit(); err != nil {
		return config.Config{}, err
	} else if !hasUnit && !l.Packaged {
		return config.Config{}, fmt.Errorf("lite is not installed: run `%s`", l.command("lite install"))
	}
	cfg, problems := config.Load(l.defaults())
	return cfg, problems.Err()
}

// Program is the binary that the service runs.
func (l Layout) Program() string {
	if l.Packaged && !exists(l.Unit) {
		return packaging.Binary
	}
	return l.Binary
}

// UpgradeDir holds the binary that the last upgrade replaced. It is outside the data directory, as root runs what is in it.
func (l Layout) UpgradeDir() string { return filepath.Join(l.Program(), "../../lib/lite") }

// UnitFiles are those that make up the service, less the user's own drop-ins. Some need not exist.
func (l Layout) UnitFiles() []string { return []string{l.Unit, l.dropIn(), l.nodeDropIn()} }

// GuardUnitFile is where GuardUnit goes.
func (l Layout) GuardUnitFile() string { return filepath.Join(filepath.Dir(l.Unit), GuardUnit) }

// WriteGuardUnit has a program run as GuardUnit.
func (l Layout) WriteGuardUnit(program string) error {
	command, target := unitWord(program)+" upgrade-guard", "multi-user.target"
	if l.User {
		command, target = command+" --user", "default.target"
	}
	environment := unitWord("XDG_CONFIG_HOME=" + filepath.Join(l.Config, "../.."))
	return writeFile(l.GuardUnitFile(), fmt.Sprintf(packaging.GuardUnit, command, environment, target))
}

// RemoveGuardUnit leaves a guard that runs running.
func (l Layout) RemoveGuardUnit() error {
	if !exists(l.GuardUnitFile()) {
		return nil
	}
	if _, err := l.Systemctl("disable", GuardUnit); err != nil {
		return err
	}
	return remove(l.GuardUnitFile())
}

// Guarding reports whether an upgrade is under way.
func (l Layout) Guarding() bool {
	state, _ := l.Systemctl("show", "--property=ActiveState", "--value", GuardUnit) // no answer is no guard
	return state == "active" || state == "activating"
}
