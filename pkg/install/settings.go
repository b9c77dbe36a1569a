package install

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/lite/lite/packaging"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/hostfs"
)

// A source is a configuration file or a drop-in.
type source struct {
	path    string
	text    settingsFile
	changed bool
	secret  bool // it sets one, so other users must not read it
}

// sourcePaths lists a configuration file and its drop-ins, in the order that they are read.
func sourcePaths(file string) []string {
	dropIns, _ := config.DropIns(file) // config.Load reports what is unreadable
	return append([]string{file}, dropIns...)
}

func readSources(file string) ([]source, error) {
	var sources []source
	for _, path := range sourcePaths(file) {
		text, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) && path == file {
			sources = append(sources, source{path: path, text: settingsFile(packaging.Config), changed: true})
		} else if err != nil {
			return nil, err
		} else {
			sources = append(sources, source{path: path, text: settingsFile(text)})
		}
	}
	return sources, nil
}

// lastToSet is the index of the source whose word on a setting counts, or -1.
func lastToSet(sources []source, name string) int {
	for i, s := range slices.Backward(sources) {
		if s.text.sets(name) {
			return i
		}
	}
	return -1
}

// record edits the sources to give the settings named in flags, and data-dir,
// the values that they have in cfg. Each is changed where it is set last, so
// that no drop-in overrides it.
func record(sources []source, cfg config.Config, flags map[string][]string) error {
	for _, setting := range config.Settings() {
		last := lastToSet(sources, setting.Name)
		s := &sources[max(last, 0)]
		s.secret = s.secret || !slices.Equal(setting.Values(cfg), setting.Shown(cfg))
		if _, given := flags[setting.Name]; !given && (setting.Name != "data-dir" || last >= 0) {
			continue
		}
		text, err := s.text.with(setting.Name, setting.Values(cfg), setting.List)
		if err != nil {
			return fmt.Errorf("cannot set %s in %s: %w: set it there yourself", setting.Name, s.path, err)
		}
		s.text, s.changed = text, s.changed || text != s.text
	}
	return nil
}

// withFile adds what another configuration file sets to the flags, which win.
func (l Layout) withFile(flags map[string][]string, file string) (map[string][]string, error) {
	from := l.defaults()
	from.File, from.Flags = file, flags
	cfg, problems := config.Load(from)
	if err := problems.Err(); err != nil {
		return nil, err
	}
	if path, err := filepath.Abs(file); err != nil || hostfs.Resolve(path) == hostfs.Resolve(l.Config) {
		return flags, err
	}
	sources, err := readSources(file)
	all := map[string][]string{}
	for _, setting := range config.Settings() {
		if lastToSet(sources, setting.Name) >= 0 || slices.Contains(cfg.SetByK3sKeys, setting.Name) {
			all[setting.Name] = setting.Values(cfg)
		}
	}
	maps.Copy(all, flags)
	return all, err
}

// share lets the account read a file or directory of the configuration,
// through its group, so that no other user gains by it.
func (a account) share(path string) error {
	info, err := os.Lstat(path)
	if err != nil || isLink(path) {
		return nil // there are no drop-ins, or Prepare has checked where the link leads
	}
	rights, mode := "r", fs.FileMode(0o040)
	if info.IsDir() {
		rights, mode = "rx", 0o050
	}
	if a.may(rights, path) {
		return nil
	}
	return errors.Join(os.Chmod(path, info.Mode().Perm()&^0o070|mode), os.Lchown(path, -1, a.gid))
}

// configPaths lists everything that the service opens to read its settings, parents first.
func (l Layout) configPaths() []string {
	return append([]string{filepath.Dir(l.Config), l.Config + ".d"}, sourcePaths(l.Config)...)
}
