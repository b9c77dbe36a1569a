package cli

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/lite/lite/pkg/shell"
)

// scratchDir is the directory that `lite run` made, and the only one it deletes.
type scratchDir struct {
	path    string
	keep    bool
	janitor *exec.Cmd
	alive   io.Closer
}

func newScratchDir(keep bool) (*scratchDir, error) {
	path, err := os.MkdirTemp("", "lite-run-")
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot make a directory for the cluster: %w: set TMPDIR to a writable one", err)
	}
	d := &scratchDir{path: path, keep: keep}
	if !keep {
		d.startJanitor()
	}
	return d, nil
}

// startJanitor leaves a shell that removes the directory when lite's end of a
// pipe closes, which covers SIGKILL. Without a shell, only that case is lost.
func (d *scratchDir) startJanitor() {
	janitor := exec.Command("/bin/sh", "-c", `read -r _; exec rm -rf -- "$1"`, "lite-janitor", d.path)
	janitor.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of a kill of the group
	if alive, err := janitor.StdinPipe(); err == nil && janitor.Start() == nil {
		d.janitor, d.alive = janitor, alive
	}
}

func (d *scratchDir) finish(out io.Writer) error {
	if d.keep {
		_, err := fmt.Fprintf(out, "lite: kept the cluster; open it with: lite server --node=simulated --data-dir %s\n",
			shell.Quote(d.path))
		return err
	}
	err := os.RemoveAll(d.path)
	if d.janitor != nil {
		_ = d.alive.Close()
		_ = d.janitor.Wait() // err already says whether the directory is gone
	}
	return err
}
