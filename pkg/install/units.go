package install

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"

	"github.com/lite/lite/packaging"
	"github.com/lite/lite/pkg/hostfs"
)

const dropInHead = "# `lite install` derives this file from the settings, and replaces it each time.\n"

// dataDirComment tells the next installation of a user's service where its cluster is.
const dataDirComment = "# data-dir: "

// unitText is the packages' unit, for a binary in this layout's place.
func (l Layout) unitText() string {
	text := packaging.SystemUnit
	if l.User {
		text = packaging.UserUnit
	}
	text = strings.ReplaceAll(text, "=-"+packaging.Binary, "="+unitWord("-"+l.Binary))
	return strings.ReplaceAll(text, "="+packaging.Binary, "="+unitWord(l.Binary))
}

// userDropIn names the file, as the manager's XDG_CONFIG_HOME may not be the shell's.
func userDropIn(configFile string) string {
	return dropInHead + "\n[Service]\nEnvironment=" + unitWord("LITE_CONFIG="+configFile) + "\n"
}

// systemDropIn opens the sandbox as far as the paths and the port need. The first path is the data directory.
func systemDropIn(paths []servicePath, port int) string {
	var head, service []string
	add := func(section *[]string, line string) {
		if !slices.Contains(*section, line) {
			*section = append(*section, line)
		}
	}
	for i, p := range paths {
		if i == 0 && p.real == stateDir {
			continue
		}
		for _, path := range []string{p.path, p.real} {
			if i == 0 {
				// Starting before the disk is there would begin a new cluster beneath it.
				add(&head, "RequiresMountsFor="+unitWord(path))
				add(&service, "StateDirectory=")
			} else if units := mountUnits(path); len(units) > 0 {
				// A missing backup disk must not keep the cluster down.
				add(&head, "After="+strings.Join(units, " "))
			}
			if hostfs.Within(path, "/home", "/root", "/run/user") {
				add(&service, "ProtectHome=read-only")
			}
			if hostfs.Within(path, "/tmp", "/var/tmp") {
				add(&service, "PrivateTmp=no")
				add(&service, "ReadWritePaths=/tmp /var/tmp")
			}
		}
		if p.written() {
			// With the dash, it is lite that reports a missing directory, in plain words.
			add(&service, "ReadWritePaths="+unitWord("-"+p.real))
		}
	}
	if port > 0 && port < 1024 {
		service = append(service, "CapabilityBoundingSet=CAP_NET_BIND_SERVICE", "AmbientCapabilities=CAP_NET_BIND_SERVICE")
	}
	if len(head)+len(service) == 0 {
		return ""
	}
	return strings.Join(slices.Concat([]string{dropInHead, "[Unit]"}, head, []string{"", "[Service]"}, service), "\n") + "\n"
}

// unitWord makes one word of s for a unit file.
func unitWord(s string) string {
	s = strings.ReplaceAll(s, "%", "%%")
	if !strings.ContainsAny(s, ` "'\`) {
		return s
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(s) + `"`
}

// mountUnits names the units that would mount path or a directory above it.
func mountUnits(path string) []string {
	const longestName = 255
	if path == "/" {
		return nil
	}
	units := mountUnits(filepath.Dir(path))
	if name := unit.UnitNamePathEscape(path) + ".mount"; len(name) <= longestName {
		units = append(units, name)
	}
	return units
}
