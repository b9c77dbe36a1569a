//go:build linux

package k3s

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"k8s.io/apiserver/pkg/storage/value"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/datastore/encryption"
	"github.com/lite/lite/pkg/datastore/sqlite"
	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/pki"
)

// largeCopy is the size from which a copy is announced.
const largeCopy = 50 << 20

// isResumed reports whether an import that was cut short had begun to write at path. Its marker lists those.
func (i *importer) isResumed(path string) bool {
	listed, _ := os.ReadFile(i.DataDir.Importing()) // usually there is none
	return slices.Contains(strings.Split(string(listed), "\n"), path)
}

func (i *importer) write(ctx context.Context) error {
	dir := i.DataDir
	lock, err := dir.Lock()
	if err != nil {
		return err
	}
	defer func() { _ = lock.Unlock() }()
	stale := []string{dir.DB(), dir.PKI(), dir.Manifests(), dir.Images(), dir.Static()}
	var targets []string
	for _, c := range i.copies {
		stale, targets = append(stale, c.to), append(targets, c.to)
	}
	if exists(dir.Importing()) {
		for _, path := range stale {
			if err := os.RemoveAll(path); err != nil {
				return err
			}
		}
	}
	if err := atomicfile.Write(dir.Importing(), []byte(strings.Join(targets, "\n")), 0o600); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{i.writeKeys, i.writeObjects, i.copyFiles, i.writeSettings} {
		if err := step(ctx); err != nil {
			return fmt.Errorf("%w; k3s is as it was, and the import can be run again", err)
		}
	}
	syscall.Sync()
	return errors.Join(os.Remove(dir.Importing()), atomicfile.Sync(string(dir)))
}

func writeFile(path string, data []byte) error {
	if err := atomicfile.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(path, data, 0o600)
}

func (i *importer) writeKeys(context.Context) error {
	keys := pki.In(i.DataDir.PKI())
	for name, to := range keyFiles(keys) {
		data, err := os.ReadFile(i.server("tls", name))
		if err == nil {
			err = writeFile(to, data)
		}
		if err != nil {
			return err
		}
	}
	if i.node != nil {
		if err := writeFile(i.DataDir.NodeIdentity(), []byte(i.node.Name+"\n"+i.nodeID+"\n")); err != nil {
			return err
		}
	}
	// This makes no key, and refuses a pair that does not match.
	return keys.EnsureRoots(time.Now(), slog.New(slog.DiscardHandler))
}

// writeObjects encrypts the Secrets, as in any new cluster of lite's.
func (i *importer) writeObjects(ctx context.Context) error {
	keyring := encryption.Path(i.DataDir)
	if err := encryption.Create(keyring); err != nil {
		return err
	}
	key, err := encryption.Transformer(keyring)
	if err != nil {
		return err
	}
	entries := make([]sqlite.Entry, len(i.objects))
	for at, o := range i.objects {
		if o.kind == parse.Secret {
			o.value, err = key.TransformToStorage(ctx, o.value, value.DefaultContext(o.key))
			if err != nil {
				return err
			}
		}
		entries[at] = sqlite.Entry{Key: o.key, Revision: o.revision, Value: o.value}
	}
	return sqlite.Create(ctx, backup.StoreOptions(i.DataDir), i.revision, entries)
}

func (i *importer) copyFiles(ctx context.Context) error {
	for _, c := range i.copies {
		if c.size >= largeCopy {
			i.Progress("copying %s (%s)", c.from, humanize.IBytes(uint64(c.size)))
		}
		err := os.MkdirAll(filepath.Dir(c.to), 0o700)
		if err == nil && c.link {
			err = os.Symlink(c.from, c.to)
		} else if err == nil {
			// cp keeps owners, hard links, holes and extended attributes, on all of which a volume's data may depend.
			err = run(ctx, "cp", "-a", c.from, c.to)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (i *importer) writeSettings(context.Context) error {
	if i.registriesFile != "" {
		if err := writeFile(i.registriesFile, i.registries); err != nil {
			return err
		}
	}
	return writeFile(i.ConfigFile, []byte(i.Settings))
}

func run(ctx context.Context, program string, args ...string) error {
	if output, err := exec.CommandContext(ctx, program, args...).CombinedOutput(); err != nil {
		first, _, _ := bytes.Cut(output, []byte("\n"))
		return fmt.Errorf("%s: %w: %s", program, err, first)
	}
	return nil
}
