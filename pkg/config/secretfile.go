package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/lite/lite/pkg/datadir"
)

const (
	fileSuffix = "-file"
	// longestSecret is in bytes. It keeps a wrong path from filling the memory.
	longestSecret = 64 << 10
)

// fileFor is the setting NAME-file, whose file holds the value of the secret setting NAME.
func fileFor(name string, field func(*Config) *string) Setting {
	usage := "`FILE` that holds the " + name + ", which keeps it out of the list of processes"
	s := scalar(name+fileSuffix, usage, orEmpty(pathOf[string]()), field)
	s.Fills = name
	return s
}

// erasable is fileFor for a secret that is needed once, so that its file may be empty or gone.
func erasable(s Setting) Setting {
	s.erasable = true
	return s
}

// readSecretFiles comes after every layer, so that only the file which counts has to exist.
func (l *loader) readSecretFiles() {
	for _, s := range Settings() {
		if s.Fills == "" {
			continue
		}
		path := s.Values(l.config)[0]
		if path == "" {
			continue
		}
		// The setting outlives its use, and the file may be put to another. That must not stop a device at its next boot.
		if err := l.readSecretFile(s, path); err != nil && s.erasable && l.hasJoined() {
			l.problems.Warnf("%s is ignored, as the agent has joined: %v", s.Name, err)
		} else {
			l.problems.Add(s.Name, err)
		}
	}
}

func (l *loader) hasJoined() bool {
	_, err := os.Stat(filepath.Join(l.config.DataDir.AgentPKI(), datadir.AgentRecord))
	return err == nil
}

func (l *loader) readSecretFile(s Setting, path string) error {
	secret, err := readSecret(path)
	target := l.settings[s.Fills]
	switch direct := target.Values(l.config)[0]; {
	case s.erasable && secret == "" && (err == nil || errors.Is(err, fs.ErrNotExist)):
		return nil
	case err != nil:
		return fmt.Errorf("%w: give a file that lite may read, with just the %s in it", err, s.Fills)
	case secret == "":
		return fmt.Errorf("%s is empty: write the %s into it", path, s.Fills)
	case direct != "" && direct != secret:
		return fmt.Errorf("%s is set too, to another value: keep one of them", s.Fills)
	}
	if err := l.set(target, []string{secret}, "", false); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func readSecret(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, longestSecret+1))
	if len(text) > longestSecret {
		return "", fmt.Errorf("%s is too long", path)
	}
	return strings.TrimSpace(string(text)), err
}
