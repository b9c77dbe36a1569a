// Package upgrade replaces the service's binary in a way that undoes itself.
//
// The command only checks, and writes a plan. A guard carries that out as a systemd service of its own, from a binary that is
// known to run. So neither a lost session nor a new binary that cannot start stops it, and after a power cut it goes on from the plan.
package upgrade

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/hostfs"
)

// stage is how far an upgrade has come. Each is recorded before its work, and that work can be repeated.
type stage string

const (
	prepared stage = "prepared"
	starting stage = "starting"
	watching stage = "watching"
	done     stage = "done"
	undoing  stage = "undoing"
	undone   stage = "undone"
)

// plan is read by the release that it installs, for a rollback, so fields are only ever added.
type plan struct {
	Stage   stage         `json:"stage"`
	From    release       `json:"from"`
	To      release       `json:"to"`
	DataDir datadir.Dir   `json:"dataDir"`
	Timeout time.Duration `json:"timeout"`
	Trial   time.Duration `json:"trial"`
	// Healthy names the parts that had no problem before.
	Healthy []string `json:"healthy,omitempty"`

	// Backup is empty if the cluster is not in this data directory, or is to stay as it is.
	Backup string `json:"backup,omitempty"`
	// Units and Stamps are files as they were: the service's, and those that say which lite the data is of. One that was absent is nil.
	Units  map[string][]byte `json:"units"`
	Stamps map[string][]byte `json:"stamps,omitempty"`

	// Starts counts the tries of the new binary that something has cut short.
	Starts int    `json:"starts,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Lost says what going back has cost.
	Lost string `json:"lost,omitempty"`
	// Down means that the previous binary did not start either.
	Down bool `json:"down,omitempty"`
}

func (p plan) ended() bool { return p.Stage == done || p.Stage == undone }

// workDir is Layout.UpgradeDir.
type workDir string

func (w workDir) file(name string) string { return filepath.Join(string(w), name) }
func (w workDir) previous() string        { return w.file("previous") }
func (w workDir) next() string            { return w.file("next") }
func (w workDir) guard() string           { return w.file("guard") }
func (w workDir) planFile() string        { return w.file("plan.json") }

// step is called after each change that an upgrade makes. Tests die in it.
var step = func() {}

func (w workDir) save(p plan) error {
	defer step()
	return atomicfile.WriteJSON(w.planFile(), p)
}

func (w workDir) load() (p plan, found bool, err error) {
	data, err := os.ReadFile(w.planFile())
	if errors.Is(err, fs.ErrNotExist) {
		return p, false, nil
	} else if err != nil {
		return p, false, err
	}
	return p, true, json.Unmarshal(data, &p)
}

// place makes to the same program as from in one step, and where it can with no copy, so also on a full disk.
func place(from, to string) error {
	defer step()
	if sameFile(from, to) {
		return nil
	}
	link := filepath.Join(filepath.Dir(to), "."+filepath.Base(to)+".tmp")
	if err := hostfs.Remove(link); err != nil {
		return err
	}
	if os.Link(hostfs.Resolve(from), link) == nil {
		return atomicfile.Rename(link, to)
	}
	return copyProgram(from, to)
}

func copyProgram(from, to string) error {
	f, err := os.Open(from)
	if err != nil {
		return err
	}
	return errors.Join(atomicfile.WriteFrom(to, f, 0o755), f.Close())
}

func sameFile(a, b string) bool {
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return os.SameFile(first, second)
}

func readAll(paths ...string) (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		files[path] = content
	}
	return files, nil
}

func writeAll(files map[string][]byte, mode fs.FileMode) (err error) {
	for path, content := range files {
		if content == nil {
			err = errors.Join(err, hostfs.Remove(path))
		} else {
			err = errors.Join(err, atomicfile.Write(path, content, mode))
		}
		step()
	}
	return err
}
