package config

import (
	"os"
	"path/filepath"
)

// UserFile is the configuration of a user's own service, or empty if the user has no home.
func UserFile() string {
	base := os.Getenv("XDG_CONFIG_HOME")
	if !filepath.IsAbs(base) {
		home, err := os.UserHomeDir()
		if err != nil {
			return ""
		}
		base = filepath.Join(home, ".config")
	}
	return filepath.Join(base, "lite", "config.yaml")
}

// FallbackFile is read when no file is named: UserFile if it exists and the
// user is not root, whose HOME may be another's under sudo, or else DefaultFile.
func FallbackFile() string {
	if path := UserFile(); os.Geteuid() != 0 {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return DefaultFile
}
