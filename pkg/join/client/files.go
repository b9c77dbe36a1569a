package client

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/ioerr"
	"github.com/lite/lite/pkg/join"
)

// record is what an agent needs to start while no server answers. A later
// release reads it after an upgrade, so fields are only ever added.
type record struct {
	Name    string       `json:"name"`
	Cluster join.Cluster `json:"cluster"`
	// Servers are those that it has learned of.
	Servers []string `json:"servers,omitempty"`
}

func (m *Member) keyFile() string    { return filepath.Join(m.Dir, "node.key") }
func (m *Member) clientFile() string { return filepath.Join(m.Dir, "client.crt") }
func (m *Member) recordFile() string { return filepath.Join(m.Dir, datadir.AgentRecord) }

// readRecord returns one with no name if the agent has not joined.
func (m *Member) readRecord() (r record, err error) {
	text, err := os.ReadFile(m.recordFile())
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	} else if ioerr.Unread(err) {
		return r, ioerr.Explain(err)
	} else if err == nil {
		err = json.Unmarshal(text, &r)
	}
	if err != nil {
		return r, fmt.Errorf("cannot read %s: %w: delete it, and start the agent with a new token", m.recordFile(), err)
	}
	return r, nil
}

func (m *Member) editRecord(edit func(*record)) error {
	m.writing.Lock()
	defer m.writing.Unlock()
	r, err := m.readRecord()
	if err != nil {
		return err
	}
	edit(&r)
	return atomicfile.WriteJSON(m.recordFile(), r)
}

// store writes the record last, so that a crash leaves an agent that either has joined or joins again.
func (m *Member) store(g join.Grant) error {
	key, err := os.ReadFile(m.keyFile())
	if err != nil {
		return err
	}
	if _, err := tls.X509KeyPair(g.Client, key); err != nil {
		return fmt.Errorf("the server's answer: %w", err)
	}
	for path, text := range map[string][]byte{
		m.files.ServerCA.Cert: g.ServerCA, m.files.ClientCA.Cert: g.ClientCA,
		m.files.Serving: append(g.Serving, key...), m.clientFile(): g.Client,
	} {
		if err := atomicfile.Write(path, text, 0o600); err != nil {
			return fmt.Errorf("writing a certificate: %w", err)
		}
	}
	return m.editRecord(func(r *record) { r.Name, r.Cluster = m.Name, g.Cluster })
}

func (m *Member) leaf(file string) (*x509.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(file, m.keyFile())
	return pair.Leaf, err
}
