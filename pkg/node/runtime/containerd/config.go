//go:build linux

// Package containerd runs the host's containerd program as lite's own, with
// its own socket and files, beside any other on the host.
package containerd

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"text/template"

	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/atomicfile"
)

// Config is what differs from host to host.
type Config struct {
	// Root keeps images and containers. RunDir is on a tmpfs.
	Root, RunDir     string
	CNIBin, CNIConf  string
	SandboxImage     string
	SystemdCgroups   bool
	MayLowerOOMScore bool
	// Runtimes are those beside runc, which is the default of DefaultRuntime.
	Runtimes       []Runtime
	DefaultRuntime string
	// Additions is the path of the user's own settings, if any.
	Additions string
}

// Socket is where the containerd of a run directory listens.
func Socket(runDir string) string { return filepath.Join(runDir, "containerd.sock") }

// ConfigFile is where Write puts the configuration.
func ConfigFile(runDir string) string { return filepath.Join(runDir, "containerd.toml") }

// Snapshotter is the way in which layers are stacked. overlayfs cannot stack on itself, as it would in a container.
func (c Config) Snapshotter() string {
	var stat unix.Statfs_t
	if unix.Statfs(c.Root, &stat) == nil && stat.Type == unix.OVERLAYFS_SUPER_MAGIC {
		return "native"
	}
	return "overlayfs"
}

//go:embed config.toml
var configText string

// Write makes the directories, and writes the configuration file.
func (c Config) Write() error {
	if err := errors.Join(os.MkdirAll(c.Root, 0o711), os.MkdirAll(c.RunDir, 0o711)); err != nil {
		return err
	}
	text, err := c.Text()
	if err != nil {
		return err
	}
	// A kill in the middle of a pull leaves a host that is gone.
	return errors.Join(os.RemoveAll(hostsDir(c.RunDir)), atomicfile.Write(ConfigFile(c.RunDir), text, 0o600))
}

// Text returns the content of that file.
func (c Config) Text() ([]byte, error) {
	c.DefaultRuntime = cmp.Or(c.DefaultRuntime, "runc")
	// A JSON string is a TOML one too.
	path := func(elem ...string) (string, error) {
		quoted, err := json.Marshal(filepath.Join(elem...))
		return string(quoted), err
	}
	var text bytes.Buffer
	functions := template.FuncMap{"path": path, "socket": Socket, "hosts": hostsDir}
	if err := template.Must(template.New("").Funcs(functions).Parse(configText)).Execute(&text, c); err != nil {
		return nil, err
	}
	if c.Additions == "" && c.DefaultRuntime == "runc" {
		return text.Bytes(), nil
	}
	return c.withAdditions(text.Bytes())
}
