package install

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/lite/lite/packaging"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/hostfs"
)

// Uninstall stops the service and removes it. With purge, the settings and the data go too.
func (l Layout) Uninstall(purge bool, say func(format string, args ...any)) error {
	hasUnit, err := l.hasUnit()
	if err != nil {
		return err
	}
	// With no settings, the default data directory is not the service's.
	if !hasUnit && !l.Packaged && !exists(l.Config) {
		say("lite is not installed: there is neither %s nor %s", l.Unit, l.Config)
		return l.RemoveNode()
	}
	cfg, problems := config.Load(l.defaults())
	if purge {
		if err := l.checkPurge(cfg, problems); err != nil {
			return err
		}
	}
	_, _ = l.Systemctl("stop", GuardUnit) // usually there is none
	if err := errors.Join(l.RemoveGuardUnit(), os.RemoveAll(l.UpgradeDir())); err != nil {
		return err
	}
	if hasUnit || l.Packaged {
		if _, err := l.Systemctl("disable", "--now", unitName); err != nil {
			return err
		}
		_, _ = l.Systemctl("reset-failed", unitName) // fails if there is no failure to forget
		say("stopped and disabled %s", unitName)
	}
	if err := l.RemoveNode(); err != nil {
		return err
	}
	if purge {
		// Before the binary goes, so that a purge that fails can be repeated.
		if err := l.purge(cfg, say); err != nil {
			return fmt.Errorf("%w: mend that and run `%s --purge` again", err, l.command("lite uninstall"))
		}
	} else {
		say("kept the settings in %s and the data in %s, which --purge deletes", l.Config, cfg.DataDir)
	}
	// Any unit that started without it would hand the volumes' files to the user lite.
	node := ""
	if !purge && exists(l.nodeDropIn()) {
		node = packaging.NodeDropIn
		say("kept %s, which that data needs", l.nodeDropIn())
	}
	if err := l.setDropIns("", node); err != nil {
		return err
	}
	if hasUnit {
		if err := remove(l.Binary, l.Unit); err != nil {
			return err
		}
		say("removed %s and %s", l.Binary, l.Unit)
	}
	if l.Packaged {
		say("kept the package's binary and unit: remove those with the package manager")
	}
	_, err = l.Systemctl("daemon-reload")
	return err
}

func (l Layout) checkPurge(cfg config.Config, problems *config.Problems) error {
	if problems.Err() != nil {
		return fmt.Errorf("--purge must be sure which data to delete, so mend the settings first: %w", problems)
	}
	switch dir := string(cfg.DataDir); {
	case !exists(l.Config):
		return fmt.Errorf("without %s, nothing says that %s is the service's data: delete it yourself, and leave out --purge",
			l.Config, dir)
	case isLink(dir):
		return fmt.Errorf("--purge follows no link, and %s is one: set data-dir to %s in %s", dir, hostfs.Resolve(dir), l.Config)
	case isShared(hostfs.Resolve(dir)):
		return fmt.Errorf("%s is shared with other programs: delete lite's files yourself, and leave out --purge", dir)
	}
	if err := cfg.DataDir.CheckFormat(); err != nil {
		return err
	}
	return l.checkHolder(cfg.DataDir)
}

func (l Layout) purge(cfg config.Config, say func(string, ...any)) error {
	// Another server may have been waiting for the service to let go.
	if err := l.checkHolder(cfg.DataDir); err != nil {
		return err
	}
	var left []string
	for _, p := range pathsOf(cfg, hostfs.Resolve)[1:] {
		if p.written() && exists(p.real) {
			left = append(left, fmt.Sprintf("%s, for %s is outside the data directory", p.real, p.setting))
		}
	}
	inside, err := purgeData(string(cfg.DataDir))
	if err != nil {
		return err
	}
	if len(inside) == 0 {
		say("deleted the data in %s", cfg.DataDir)
	} else {
		say("deleted the data in %s, but for what follows", cfg.DataDir)
	}
	for _, what := range append(inside, left...) {
		say("kept %s", what)
	}
	return l.purgeSettings(say)
}

func (l Layout) purgeSettings(say func(string, ...any)) error {
	dir := filepath.Dir(l.Config)
	if isLink(dir) {
		say("kept %s, a link to %s", dir, hostfs.Resolve(dir))
		return nil
	}
	top, err := openTree(dir)
	if err != nil {
		return err
	}
	defer top.close()
	file := filepath.Base(l.Config)
	if err := top.remove(func(name string) bool { return name == file || name == file+".d" }); err != nil {
		return err
	}
	say("deleted the settings in %s", l.Config)
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		say("kept %s", filepath.Join(dir, entry.Name()))
	}
	removeIfEmpty(dir)
	return err
}
