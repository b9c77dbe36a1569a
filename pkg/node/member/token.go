package member

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/join"
)

// forgetToken is called when a server has accepted the agent. Whoever steals the machine then has no way to add others.
func (m *Member) forgetToken() {
	if m.Token.IsZero() {
		return
	}
	paths := []string{m.TokenFile, m.ConfigFile}
	if m.ConfigFile != "" {
		dropIns, _ := os.ReadDir(m.ConfigFile + ".d") // usually there are none
		for _, entry := range dropIns {
			paths = append(paths, filepath.Join(m.ConfigFile+".d", entry.Name()))
		}
	}
	var warnings []string
	for _, path := range paths {
		if err := erase(path, []byte(m.Token.Text())); err != nil {
			warnings = append(warnings, fmt.Sprintf("cannot erase the join token in %s (%v): "+
				"remove it there, or run `lite token delete %s` on a server", path, err, m.Token.ID))
		}
	}
	m.Token = join.Token{}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.warnings = warnings
}

// erase leaves the rest of the file as it is. A key with no value sets nothing.
func erase(path string, secret []byte) error {
	real, err := filepath.EvalSymlinks(path)
	info, missing := os.Stat(real)
	if err != nil || missing != nil || !info.Mode().IsRegular() {
		return nil // a pipe keeps nothing
	}
	text, err := os.ReadFile(real)
	if err != nil || !bytes.Contains(text, secret) {
		return err
	}
	text = bytes.ReplaceAll(text, secret, nil)
	if err := atomicfile.Write(real, text, info.Mode().Perm()); errors.Is(err, syscall.EBUSY) {
		return os.WriteFile(real, text, 0) // the file is a mount of its own
	} else if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	return os.Chown(real, int(owner.Uid), int(owner.Gid))
}

// Warnings lists the copies of the token that could not be erased.
func (m *Member) Warnings() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.warnings
}
