package server

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/pki"
)

// loadIdentity tells this server from its peers for good. No backup holds it.
// It must come before any certificate is renewed.
func (s *server) loadIdentity() error {
	dir := s.cfg.DataDir
	text, err := os.ReadFile(dir.ServerID())
	if s.identity = strings.TrimSpace(string(text)); s.identity != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	keys := s.keys
	if s.cfg.Role == config.RoleControllers {
		keys = pki.In(filepath.Join(dir.PKI(), "local"))
	}
	// A server that has run without the file is in the manifests' ledger under the hash of its certificate.
	seed, err := os.ReadFile(keys.Serving)
	if _, absent := os.Lstat(dir.RestoredMarker()); err != nil || absent == nil {
		seed = []byte(rand.Text())
	}
	s.identity = fmt.Sprintf("%.10x", sha256.Sum256(seed))
	return atomicfile.Write(dir.ServerID(), []byte(s.identity+"\n"), 0o600)
}
