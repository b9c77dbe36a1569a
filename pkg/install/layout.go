// Package install makes lite a systemd service, and takes it away again.
// Prepare decides everything and changes nothing; Plan.Apply does the work.
package install

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/lite/lite/packaging"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datadir"
)

const (
	unitName = "lite.service"
	// unitMark starts every unit that lite may replace.
	unitMark = "# This file belongs to lite"
	// stateDir is the system unit's StateDirectory.
	stateDir = "/var/lib/lite"
)

// Layout is where the files of the system's service go, or those of a user's.
type Layout struct {
	User bool
	// Packaged means that a package owns the binary and the unit in use, so
	// that Binary and Unit, which would shadow those, must not exist.
	Packaged bool

	Binary, Unit, Config string
	// DataDir is the default.
	DataDir datadir.Dir

	// RemoveNode takes the pods of any local node off the host, once its server has stopped.
	RemoveNode func() error
}

// ErrNoSystemd is Find's error on a machine with another service manager.
var ErrNoSystemd = errors.New("systemd does not run this machine: have its own service manager run `lite server`")

// Find returns this machine's layout, if the caller is able to manage the service.
func Find(user bool) (Layout, error) {
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return Layout{}, ErrNoSystemd
	}
	switch root := os.Geteuid() == 0; {
	case user && root:
		return Layout{}, errors.New("--user is not for root: leave out either sudo or --user")
	case user:
		return userLayout()
	case !root:
		return Layout{}, errors.New("the system's service takes root: use sudo, or pass --user for a service of your own")
	}
	return Layout{
		Packaged: packaged("system"), Binary: "/usr/local/bin/lite", Unit: "/etc/systemd/system/" + unitName,
		Config: config.DefaultFile, DataDir: stateDir,
	}, nil
}

func userLayout() (Layout, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return Layout{}, fmt.Errorf("%w: set it to your home directory", err)
	}
	l := Layout{
		User: true, Packaged: packaged("user"), Binary: filepath.Join(home, ".local/bin/lite"),
		Config: config.UserFile(), DataDir: config.Default().DataDir,
	}
	searched, err := l.Systemctl("show", "--property=UnitPath", "--value")
	if err != nil {
		return Layout{}, fmt.Errorf("cannot reach your service manager: %w: log in directly, not through su or sudo", err)
	}
	// The manager does not see an XDG_CONFIG_HOME that only the shell sets.
	units := filepath.Join(l.Config, "../../systemd/user")
	if !strings.Contains(searched, units) {
		units = filepath.Join(home, ".config/systemd/user")
	}
	l.Unit = filepath.Join(units, unitName)
	return l, nil
}

func packaged(manager string) bool {
	return exists(packaging.Binary) && exists(filepath.Join("/usr/lib/systemd", manager, unitName))
}

// dropIn sorts before node.conf and override.conf, so that those win.
func (l Layout) dropIn() string { return l.Unit + ".d/10-install.conf" }

func (l Layout) nodeDropIn() string { return l.Unit + ".d/node.conf" }

// hasUnit reports whether lite's unit is at l.Unit. Anyone else's is an error.
func (l Layout) hasUnit() (bool, error) {
	text, err := os.ReadFile(l.Unit)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err != nil:
		return false, err
	case len(text) == 0:
		return false, fmt.Errorf("%s is masked: run `%s unmask lite`", unitName, l.command("systemctl"))
	case !strings.HasPrefix(string(text), unitMark):
		return false, fmt.Errorf("%s was not written by lite: move its settings to %s, and delete it", l.Unit, l.Config)
	}
	return true, nil
}

// defaults are those of the service, which sees none of the caller's variables.
func (l Layout) defaults() config.Sources {
	base := config.Default()
	base.DataDir = l.DataDir
	return config.Sources{Base: base, FallbackFile: l.Config}
}

// command is how messages spell a program that takes --user.
func (l Layout) command(program string) string {
	if l.User {
		return program + " --user"
	}
	return program
}
