//go:build linux

// Package k3s makes a data directory of lite's from that of a stopped k3s server, which it only reads.
package k3s

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datadir"
)

// Where k3s keeps its files by default.
const (
	DefaultDir    = "/var/lib/rancher/k3s"
	DefaultConfig = "/etc/rancher/k3s/config.yaml"
)

// Options say what to import, and where to.
type Options struct {
	// From is k3s's data directory. If it is empty, FromConfig or the default names it.
	From, FromConfig string
	DataDir          datadir.Dir
	// Storage is where the volumes go.
	Storage string
	// Config is lite's configuration file. If it exists, the settings go into a drop-in.
	Config string
	DryRun bool
	// Words are those that the setting disable takes.
	Words []string
	// Check adds what the server would say of the settings.
	Check func(config.Config, *config.Problems)
	// Progress is told of each long step.
	Progress func(format string, args ...any)
}

// Report is the output of `lite import k3s -o json`.
type Report struct {
	Version string `json:"k3sVersion,omitempty"`
	// Kept is what carries over, and Dropped what does not.
	Kept    []string `json:"kept"`
	Dropped []string `json:"dropped"`
	// ToDo is what needs a person.
	ToDo []string `json:"toDo"`
	// Settings is the text of ConfigFile.
	Settings   string `json:"settings"`
	ConfigFile string `json:"configFile"`
}

// importer is the state of one import.
type importer struct {
	Options
	Report
	// flags are k3s's settings.
	flags map[string][]string
	// lite are the settings that they become.
	lite map[string][]string

	objects  []*object
	revision int64
	// node is the server's own, or nil. nodeID is what lite will know it by.
	node   *object
	nodeID string
	// keepsTraefik means that the cluster needs more of Traefik than lite's Ingress has.
	keepsTraefik bool

	copies []copyJob
	// registries is the text of registriesFile, if that is to be written.
	registries     []byte
	registriesFile string
}

func (r *Report) keep(format string, args ...any) {
	r.Kept = append(r.Kept, fmt.Sprintf(format, args...))
}

func (r *Report) drop(format string, args ...any) {
	r.Dropped = append(r.Dropped, fmt.Sprintf(format, args...))
}

func (r *Report) ask(format string, args ...any) {
	r.ToDo = append(r.ToDo, fmt.Sprintf(format, args...))
}

func (i *importer) server(elem ...string) string {
	return filepath.Join(append([]string{i.From, "server"}, elem...)...)
}

// Import works everything out before it writes anything. One that is cut short leaves a directory that no server starts on,
// and can be run again.
func Import(ctx context.Context, o Options) (Report, error) {
	i := &importer{Options: o, Report: Report{Kept: []string{}, Dropped: []string{}, ToDo: []string{}}}
	steps := []func() error{
		i.readConfig, i.checkSource, i.checkTarget,
		func() error { return i.readObjects(ctx) },
		i.findNode, func() error { return i.decrypt(ctx) }, i.translateSettings, i.dropAddOns, i.convert, i.planFiles, i.finishSettings,
		i.checkSpace,
	}
	if !o.DryRun {
		steps = append(steps, func() error { return i.write(ctx) })
	}
	for _, step := range steps {
		if err := errors.Join(step(), ctx.Err()); errors.Is(err, os.ErrPermission) {
			return Report{}, fmt.Errorf("%w: run this as root", err)
		} else if err != nil {
			return Report{}, err
		}
	}
	return i.Report, nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
