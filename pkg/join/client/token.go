package client

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/join"
)

// tokenIsForeign reports whether the agent has joined under another authority than its token's.
// Either the cluster's keys were replaced, or the token is another cluster's.
func (m *Member) tokenIsForeign() bool {
	if m.Token.IsZero() {
		return false
	}
	pin, err := m.files.Pin()
	r, _ := m.readRecord() // Join has reported a bad one
	return err == nil && r.Name != "" && pin != m.Token.Pin
}

// forgetToken is called when a server has accepted the agent. Whoever steals the machine then has no way to add others.
func (m *Member) forgetToken() {
	if m.Token.IsZero() {
		return
	}
	if m.tokenIsForeign() {
		m.warn([]string{"the token is another cluster's than the one that this agent has joined, and is ignored: " +
			"remove it or, to move the agent there, give it a new --data-dir"})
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
	m.Log.Info("the agent has joined, and erases the token from its files", "id", m.Token.ID, "file", cmp.Or(m.TokenFile, m.ConfigFile))
	m.Token = join.Token{}
	m.warn(warnings)
}

func (m *Member) warn(warnings []string) {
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

// Warnings tells of a token that is still on the machine.
func (m *Member) Warnings() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.warnings
}
